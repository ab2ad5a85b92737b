from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.network import load_autoencoder
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.exports.movie import render_movie_frames, render_notice_frame, write_movie
from gliomorph.exports.twin import compute_twin_trajectories
from gliomorph.figures.style import apply_style
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    [check], settings, watermark = read_checks(job.input.check), job.settings, job.params.watermark
    apply_style()
    if reason := get_scan_status(check, settings.tumour)[1]:
        frames = [render_notice_frame(reason, watermark)]
    else:
        network = load_autoencoder(job.input.weights, job.get_torch_device())
        ensemble, volume = (
            Ensemble.from_file(job.input.ensemble),
            Volume.from_file(job.input.volume),
        )
        twin = compute_twin_trajectories(network, ensemble, volume, check.subject, settings)
        frames = list(render_movie_frames(twin, settings.preprocess.spacing_mm, watermark))
    write_movie(job.output[0], frames)
