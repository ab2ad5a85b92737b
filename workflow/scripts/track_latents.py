from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays
from gliomorph.core.tables import read_table, write_table
from gliomorph.imaging.volume import Volume
from gliomorph.statistics.reliability.latent_correlations import (
    build_latent_correlation_table,
    compute_mean_intensities,
)

with run_job(snakemake) as job:
    stack, region = read_arrays(job.input.stack), job.settings.tumour.region
    volumes = dict(zip(job.params.subjects, job.input.volumes, strict=True))
    intensities = [
        compute_mean_intensities(Volume.from_file(volumes[subject]), region)
        for subject in stack["subject"]
    ]
    subjects, paths = read_table(job.input.subjects), read_table(job.input.paths)
    write_table(job.output[0], build_latent_correlation_table(subjects, stack, paths, intensities))
