from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.autoencoder.network import save_autoencoder
from gliomorph.autoencoder.samples import TrainingSet
from gliomorph.autoencoder.training import Trainer
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.core.tables import write_table

with run_job(snakemake, reuse=False) as job:
    checks = [check for path in job.input.checks for check in read_checks(path)]
    samples = TrainingSet.from_checks(checks, job.input.volumes, job.settings)
    job.reuse_kept_outputs([job.params.settings, samples.compute_fingerprints()])
    settings, device = job.settings, job.get_torch_device()
    trainer = Trainer(settings.preprocess.grid, settings.autoencoder, settings.seed, device)
    # Undeclared, because Snakemake deletes declared outputs. The name hashes data and settings.
    checkpoint_directory = Path("results/work/checkpoints", job.wildcards.encoder)
    checkpoint = checkpoint_directory / f"{job.training_digest}.safetensors"
    losses = trainer.train_network(
        len(samples.paths), samples.draw_volume, checkpoint, job.params.checkpoint_seconds
    )
    save_autoencoder(trainer.network, job.output.weights)
    rows = [
        {"epoch": e, "loss": loss, "device": device.type} for e, loss in enumerate(losses, start=1)
    ]
    write_table(job.output.losses, rows)
    for path in checkpoint_directory.glob("*.safetensors"):
        path.unlink()
