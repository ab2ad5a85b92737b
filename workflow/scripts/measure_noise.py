import pandas as pd

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import write_table
from gliomorph.shape.batch import iterate_measurable_scans
from gliomorph.shape.measures import compute_noise_dimensions

with run_job(snakemake) as job:
    rows = [
        {"subject": scan.subject} | row
        for scan, contents in iterate_measurable_scans(job.params.scans, job.settings)
        for row in compute_noise_dimensions(contents, scan.subject, job.settings)
    ]
    write_table(
        job.output[0], pd.DataFrame(rows, columns=["subject", "generator", "df", "df_paper"])
    )
