"""The values of the prediction tables' key columns. Imports no fitting library."""

from enum import StrEnum

from gliomorph.cohort.tissue import REGIONS
from gliomorph.core.model_terms import get_term_label

# log(1 + ml), so that an absent tissue is a value and not a missing one.
VOLUME_TERMS = {f"{region}_log1p_volume": region for region in REGIONS}
TREAT_ALL = "treat_all"  # The `model` of the decision curve that classifies everyone as a case.


class ModelName(StrEnum):
    """A value of the `model` column. `GAIN` rows are `FULL` minus `BASELINE`."""

    BASELINE = "baseline"
    FULL = "full"
    GAIN = "gain"


class EvaluationName(StrEnum):
    """A value of the `evaluation` column."""

    APPARENT = "apparent"
    CROSS_VALIDATION = "cross_validation"
    BY_SITE = "by_site"
    EXTERNAL = "external"


class CurveName(StrEnum):
    """A value of the `curve` column, which determines the meaning of `x` and `y`."""

    ROC = "roc"  # False and true positive rate.
    CALIBRATION = "calibration"  # Predicted and observed probability.
    DECISION = "decision"  # Threshold probability and net benefit.


def get_main_metric(is_binary: bool) -> str:
    """Return the name of the discrimination metric that the findings report."""
    return "auc" if is_binary else "concordance"


def format_metric_name(metric: str, month: int | None) -> str:
    """Return the `metric` cell for a time point, such as `brier_12_months`."""
    return f"{metric}_{month}_months" if month else metric


def get_predictor_label(term: str, level: object = None) -> str:
    """Return the display label of a predictor, or of one `level` of it."""
    label = f"log volume ({VOLUME_TERMS[term]})" if term in VOLUME_TERMS else get_term_label(term)
    return f"{label}: {level}" if isinstance(level, str) else label
