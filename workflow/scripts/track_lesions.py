from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.core.files import write_arrays
from gliomorph.core.tables import write_table
from gliomorph.growth.patient_changes import (
    ALIGNMENT_COLUMNS,
    CHANGE_COLUMNS,
    LESION_COLUMNS,
    track_patients,
)

with run_job(snakemake) as job:
    # A failed segmentation leaves a placeholder that would be read as a mask without tumour.
    invalid = {c.subject for path in job.input.checks for c in read_checks(path) if c.problem}
    patients = [[s for s in scans if s.subject not in invalid] for scans in job.params.patients]
    results = track_patients(patients, job.settings)
    write_table(job.output.alignments, results.alignments, ALIGNMENT_COLUMNS)
    write_table(job.output.changes, results.changes, CHANGE_COLUMNS)
    write_table(job.output.lesions, results.lesions, LESION_COLUMNS)
    write_arrays(job.output.slices, results.slices)
    write_arrays(job.output.change_maps, results.change_maps)
