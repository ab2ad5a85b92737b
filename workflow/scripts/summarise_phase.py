from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.estimates import compute_table_or_reason
from gliomorph.statistics.paper.phase import estimate_density, summarise_phase
from gliomorph.statistics.regimes import ESTIMATORS
from gliomorph.statistics.subjects import select_analysed_scans

with run_job(snakemake) as job:
    subjects, estimator = read_table(job.input.subjects), ESTIMATORS[job.settings.estimator]
    write_table(job.output.phase, summarise_phase(subjects, job.settings.lyapunov.band))
    write_table(
        job.output.density,
        compute_table_or_reason(estimate_density, select_analysed_scans(subjects), estimator),
    )
