from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.paper.fidelity import build_table_one, summarise_fidelity

with run_job(snakemake) as job:
    per_subject, settings = read_table(job.input.fidelity), job.settings.autoencoder
    write_table(job.output.summary, summarise_fidelity(per_subject))
    subjects, losses = read_table(job.input.subjects), read_table(job.input.losses)
    training_details = settings.latent_size, len(losses), losses["device"].iloc[0]
    write_table(job.output.table1, build_table_one(subjects, per_subject, *training_details))
