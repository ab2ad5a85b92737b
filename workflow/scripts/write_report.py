from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import write_text
from gliomorph.report.findings import build_summary
from gliomorph.report.page import render_report
from gliomorph.report.study_results import StudyResults

with run_job(snakemake) as job:
    files, figures = job.input, {Path(path).stem: path for path in job.input.figures}
    results = StudyResults.from_files(
        files.tables,
        files.previews,
        files.silhouettes,
        job.settings,
        files.arrays,
        **job.params.metadata,
    )
    write_text(job.output.page, render_report(results, figures))
    if job.output.findings:
        write_text(job.output.findings, "\n".join(build_summary(results)) + "\n")
