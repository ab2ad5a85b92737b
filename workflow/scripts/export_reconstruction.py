from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.network import load_autoencoder
from gliomorph.autoencoder.reconstruction import reconstruct_image
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.exports.images import write_channels, write_placeholders
from gliomorph.imaging.volume import Volume
from gliomorph.readers.images.nifti import read_image

with run_job(snakemake) as job:
    if read_checks(job.input.check)[0].problem:
        write_placeholders(job.output, "an invalid scan: see cohort.tsv")
    else:
        network = load_autoencoder(job.input.weights, job.get_torch_device())
        volume = Volume.from_file(job.input.volume)
        image = reconstruct_image(network, volume.build_image(), volume.brain).astype(
            volume.voxels.dtype
        )
        write_channels(
            job.output, image, read_image(job.input.grid).affine, "reconstructed z-scores"
        )
