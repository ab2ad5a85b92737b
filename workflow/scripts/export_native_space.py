from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.core.files import read_arrays
from gliomorph.exports.images import write_placeholders
from gliomorph.exports.native_space import transform_headers, write_on_native_grid

with run_job(snakemake) as job:
    files = job.params.scan.files
    if read_checks(job.input.check)[0].problem:
        write_placeholders(job.output, "an invalid scan: see cohort.tsv")
    else:
        geometry = read_arrays(job.input.geometry)
        transform_headers(job.input.images, job.output.images, geometry["to_native"])
        write_on_native_grid(files["brain_mask"], job.output.brain, geometry)
        if "mask" in files:
            write_on_native_grid(files["mask"], job.output.mask, geometry)
        else:
            write_placeholders([job.output.mask], "the scan has no mask")
