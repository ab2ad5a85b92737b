from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.network import load_autoencoder
from gliomorph.autoencoder.reconstruction import extract_reconstruction_slices
from gliomorph.core.files import read_arrays, write_arrays
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    network = load_autoencoder(job.input.weights, job.get_torch_device())
    subject = str(read_arrays(job.input.example)["subject"])
    volume = Volume.from_file(job.input.volumes[job.params.subjects.index(subject)])
    slices = extract_reconstruction_slices(network, volume, job.settings.tumour.region)
    write_arrays(job.output[0], slices | {"subject": subject})
