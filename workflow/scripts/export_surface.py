from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.exports.mesh import export_surface

with run_job(snakemake) as job:
    export_surface(job.params.scan, job.settings.tumour.region, job.output[0])
