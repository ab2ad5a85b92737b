import shutil
from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.core.files import write_atomically
from gliomorph.core.measures import RANKED_MEASURES
from gliomorph.core.saved_model import write_manifest
from gliomorph.core.tables import read_table
from gliomorph.core.training_cohort import write_training_cohort
from gliomorph.statistics.reference_cohort import (
    count_scans_by_grade,
    save_reference,
    select_reference_scans,
)

with run_job(snakemake) as job:
    for name in job.params.parts:
        with write_atomically(job.output[name]) as scratch:
            shutil.copyfile(job.input[name], scratch)
    checks = [check for check in read_checks(job.input.checks) if not check.problem]
    subjects = read_table(job.input.subjects)
    reference_scans = select_reference_scans(subjects)
    save_reference(job.output.reference, subjects, checks)
    write_manifest(
        Path(job.output.manifest).parent,
        [*job.params.parts, "reference"],
        settings=job.params.settings,
        synthetic=job.params.synthetic,
        verdicts=read_table(job.input.verdicts).to_dict("records"),
        reference_scan_count=len(reference_scans),
        reference_grades=count_scans_by_grade(reference_scans),
    )
    write_training_cohort(
        job.output.training_cohort,
        job.output.manifest,
        subjects["patient"],
        (check.fingerprint for check in checks if check.fingerprint),
        reference_scans[list(RANKED_MEASURES)].to_dict("list"),
    )
