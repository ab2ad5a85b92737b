import logging

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import write_text
from gliomorph.core.tables import write_table
from gliomorph.report.follow_up import describe_follow_up
from gliomorph.statistics.follow_up.analysis import tabulate_volumes

with run_job(snakemake) as job:
    tables = tabulate_volumes(job.input.table, job.settings)
    for name, table in tables._asdict().items():
        write_table(job.output[name], table)
    findings = "\n\n".join(describe_follow_up(tables.follow_up_summary)) + "\n"
    write_text(job.output.findings, findings)
    logging.getLogger("gliomorph").info(findings)
