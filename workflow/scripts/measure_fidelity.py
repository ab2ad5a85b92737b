from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.fidelity import measure_fidelity
from gliomorph.autoencoder.network import load_autoencoder
from gliomorph.core.files import read_arrays, read_json
from gliomorph.core.tables import write_table
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    network = load_autoencoder(job.input.weights, job.get_torch_device())
    paths = dict(zip(job.params.subjects, job.input.volumes, strict=True))
    subjects, included = read_json(job.input.accepted), set(read_arrays(job.input.stack)["subject"])
    rows = measure_fidelity(
        network, subjects, lambda s: Volume.from_file(paths[s]), included, job.settings
    )
    write_table(job.output[0], rows)
