from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.network import load_autoencoder
from gliomorph.autoencoder.trajectories import create_empty_trajectory, encode_generators
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.core.files import write_arrays
from gliomorph.imaging.previews import build_preview
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    settings, [check], device = job.settings, read_checks(job.input.check), job.get_torch_device()
    names, (state, _) = job.params.generators, get_scan_status(check, settings.tumour)
    copies = job.params.get("copies", 1)
    volume = None if state == "invalid" else Volume.from_file(job.input.volume)
    trajectories, frames = (
        encode_generators(
            load_autoencoder(job.input.weights, device),
            volume,
            check.subject,
            names,
            settings,
            copies,
        )
        if volume and state == "included"
        else (dict.fromkeys(names, create_empty_trajectory(settings)), [])
    )
    for name, path in zip(names, job.output.latents, strict=True):
        write_arrays(path, trajectories[name] | {"subject": check.subject, "status": state})
    if path := job.output.get("preview"):
        write_arrays(path, build_preview(volume, settings.tumour.region, frames) if volume else {})
