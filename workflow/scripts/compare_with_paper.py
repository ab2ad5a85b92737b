from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.paper.paper_comparison import compare_with_paper, run_paper_analysis

with run_job(snakemake) as job:
    tables = {Path(path).stem: read_table(path) for path in job.input.tables}
    tables |= run_paper_analysis(read_table(job.input.subjects), job.settings.lyapunov.band)
    write_table(job.output[0], compare_with_paper(tables))
