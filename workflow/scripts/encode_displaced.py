from collections import defaultdict
from typing import Any

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.network import load_autoencoder
from gliomorph.autoencoder.trajectories import TumourEncoder
from gliomorph.core.files import read_arrays, write_arrays
from gliomorph.core.trajectory_stacks import sample_names
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    settings, network = job.settings, load_autoencoder(job.input.weights, job.get_torch_device())
    paths = dict(zip(job.params.subjects, job.input.volumes, strict=True))
    included = read_arrays(job.input.stack)["subject"].tolist()
    sampled_subjects = sample_names(
        included, settings.reliability.tumours, settings.seed, "displaced"
    )
    arrays: dict[str, list[Any]] = defaultdict(list, subject=sampled_subjects)
    for subject in sampled_subjects:
        tumour = TumourEncoder(
            network, Volume.from_file(paths[subject]), subject, settings, job.params.steady
        )
        arrays["latents"].append(tumour.encode_displaced_copies(network))
        if job.params.twins:
            arrays["twins"].append(tumour.encode_twins())
    write_arrays(job.output[0], arrays)
