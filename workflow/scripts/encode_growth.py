from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.growth_trajectories import encode_growth_trajectory
from gliomorph.autoencoder.network import load_autoencoder
from gliomorph.autoencoder.trajectories import create_empty_trajectory
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.cohort.checks.scan_status import get_scan_status
from gliomorph.core.files import read_json, write_arrays
from gliomorph.growth.scans import GrowthScan, parse_model
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    mask_scan, has_cavity_in_necrosis = job.params.source
    settings, [check], record = job.settings, read_checks(job.input.check), read_json(job.input.fit)
    (status, _), trajectory = (
        get_scan_status(check, settings.tumour),
        create_empty_trajectory(settings),
    )
    if status == "included" and (model := parse_model(record)):
        trajectory = encode_growth_trajectory(
            load_autoencoder(job.input.weights, job.get_torch_device()),
            Volume.from_file(job.input.volume),
            model,
            GrowthScan.from_scan(mask_scan, has_cavity_in_necrosis, settings).build_tumour(),
            check.subject,
            settings,
            job.params.copies,
        )
    write_arrays(job.output[0], trajectory | {"subject": check.subject, "status": status})
