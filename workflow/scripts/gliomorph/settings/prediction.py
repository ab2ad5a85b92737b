"""Settings of the prediction models."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from gliomorph.core.model_terms import get_column_name, is_measure
from gliomorph.settings.inputs import CellValues
from gliomorph.settings.section import PositiveIntList, SettingsSection, StringList

PREDICTOR_GROUPS = ("shape", "location", "intensity", "table")


class TargetSettings(SettingsSection):
    """One outcome to predict: binary if `positive` is set, and otherwise a time to an event."""

    column: str | None = None  # Default: the target's name.
    positive: CellValues = ()
    negative: CellValues = ()
    subgroup: dict[str, CellValues] = Field(default_factory=dict)
    covariates: StringList = ()  # Clinical columns that join the baseline.
    predictors: StringList = ()  # Groups, measures or feature columns. Default: every group.

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if self.negative and not self.positive:
            raise ValueError("`negative` requires `positive`")
        if measures := list(filter(is_measure, self.covariates)):
            raise ValueError(f"`covariates` names the measure {measures[0]}; use `predictors`")
        return self

    @property
    def clinical_terms(self) -> tuple[str, ...]:
        """The columns of the clinical table that the target reads."""
        outcome_columns = (self.column,) if self.positive and self.column else ()
        return (*outcome_columns, *self.subgroup, *self.covariates)


class PredictionSettings(SettingsSection):
    """The targets, and their cross-validation."""

    targets: dict[str, Annotated[TargetSettings, BeforeValidator(lambda v: v or {})]] = Field(
        default_factory=dict
    )
    folds: int = Field(default=5, ge=2, le=10)
    repeats: int = Field(default=10, ge=1, le=100)
    months: PositiveIntList = Field(default=(12, 24), min_length=1)

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        for name, target in self.resolved_targets.items():
            if not re.fullmatch(r"[^\W\d_][\w-]*", name):
                raise ValueError(
                    f"the target name {name!r} must start with a letter, and have only letters, "
                    "digits, _ and -"
                )
            covariates = {get_column_name(term.casefold()) for term in ("age", *target.covariates)}
            if target.positive and get_column_name(str(target.column).casefold()) in covariates:
                raise ValueError(f"the target {name} has its own `column` among its predictors")
        return self

    @property
    def resolved_targets(self) -> dict[str, TargetSettings]:
        """`targets`, each with its `column` set."""
        return {
            name: target.model_copy(update={"column": target.column or name})
            for name, target in self.targets.items()
        }

    @property
    def clinical_terms(self) -> tuple[str, ...]:
        terms = (term for each in self.resolved_targets.values() for term in each.clinical_terms)
        return tuple(dict.fromkeys(terms))

    @property
    def measure_terms(self) -> tuple[str, ...]:
        terms = (term for target in self.targets.values() for term in target.predictors)
        return tuple(dict.fromkeys(filter(is_measure, terms)))
