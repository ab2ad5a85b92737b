from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import write_json
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.estimates import compute_table_or_reason
from gliomorph.statistics.regimes import ESTIMATORS
from gliomorph.statistics.reliability.site_effects import describe_confounding, harmonise_sites
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.clinical_associations import (
    build_survival_curves,
    build_survival_trend,
    summarise_clinical,
)
from gliomorph.statistics.survival.cox_table import build_cox_table
from gliomorph.statistics.survival.design_matrix import validate_model_terms
from gliomorph.statistics.survival.risk_models import build_survival_file

with run_job(snakemake) as job:
    subjects, settings, statistics = (
        read_table(job.input.subjects),
        job.settings,
        job.settings.statistics,
    )
    validate_model_terms(subjects, statistics)
    raw = select_first_scans(subjects)
    patients, df = harmonise_sites(raw, statistics), ESTIMATORS[settings.estimator].df
    note = describe_confounding(raw, statistics)
    write_table(job.output.clinical, summarise_clinical(patients, statistics, note))
    write_table(job.output.curves, build_survival_curves(patients, statistics, settings.estimator))
    write_table(
        job.output.trend, compute_table_or_reason(build_survival_trend, raw, df, statistics)
    )
    write_table(job.output.cox, build_cox_table(patients, settings))
    # ComBat cannot be carried to a site that it has not seen, so saved models do without it.
    write_json(job.output.models, build_survival_file(raw, settings))
