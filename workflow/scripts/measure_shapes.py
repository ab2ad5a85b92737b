from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import write_arrays
from gliomorph.core.tables import write_table
from gliomorph.shape.batch import measure_scans

with run_job(snakemake) as job:
    batch = measure_scans(job.params.scans, job.settings)
    write_table(job.output.regions, batch.regions)
    write_table(job.output.counts, batch.counts)
    write_table(job.output.repeats, batch.repeats)
    write_arrays(job.output.silhouettes, batch.silhouettes)
