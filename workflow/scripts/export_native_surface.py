from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.exports.mesh import export_surface

with run_job(snakemake) as job:
    # The user's own mask is in the native space already; an automatic one is in the atlas's.
    to_native = (
        read_arrays(job.input.geometry).get("to_native") if job.params.is_automatic else None
    )
    export_surface(job.params.scan, job.settings.tumour.region, job.output[0], to_native)
