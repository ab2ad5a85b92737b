from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.clinical.clinical_join import read_clinical_rows
from gliomorph.core.tables import write_table

with run_job(snakemake) as job:
    joined, unmatched = read_clinical_rows(job, [])
    write_table(job.output.clinical, joined)
    write_table(job.output.unmatched, unmatched, columns=["subject", "missing_from"])
