from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.scan import encode_file_stem
from gliomorph.core.files import write_text
from gliomorph.report.patient import render_patient_pages
from gliomorph.report.study_results import StudyResults

with run_job(snakemake) as job:
    files, paths = job.input, {Path(path).stem: path for path in job.output}
    results = StudyResults.from_files(
        files.tables,
        files.previews,
        files.silhouettes,
        job.settings,
        files.arrays,
        **job.params.metadata,
    )
    for patient, page in render_patient_pages(results):
        write_text(paths[encode_file_stem(patient)], page)
