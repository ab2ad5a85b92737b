"""Settings of the cohort's statistics."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from gliomorph.core.measures import TESTED_MEASURES
from gliomorph.core.model_terms import (
    REGIONAL_TERMS,
    get_column_name,
    get_volume_term,
    is_measure,
)
from gliomorph.settings.section import SettingsSection, StringList

BUILT_IN_MODELS = (
    "univariable",
    "with_volume",
    "adjusted",
    "multivariable",
    "multivariable_with_volume",
)


def _coerce_levels(value: Any) -> Any:
    """Return `value` as a list with booleans as "yes" or "no", which YAML parses as booleans."""
    values = value if isinstance(value, list | tuple) else [value]
    return [("yes" if v else "no") if isinstance(v, bool) else v for v in values]


Levels = Annotated[tuple[str, ...], BeforeValidator(_coerce_levels)]


class StatisticsSettings(SettingsSection):
    """The patients, measures and covariates of the survival models."""

    visit: Literal["earliest", "latest"] = "earliest"
    subgroup: dict[str, Levels] = Field(default_factory=dict)
    measures: StringList = ()
    models: dict[str, StringList] = Field(default_factory=dict)
    covariates: StringList = ()
    strata: StringList = ()
    categorical: StringList = ()
    reference_levels: dict[str, Levels] = Field(default_factory=dict)
    split: Literal["quartiles", "median"] = "quartiles"
    combat: bool = False
    shared_ids: Literal["same_patients", "unrelated"] = "same_patients"
    short_months: PositiveFloat = 9.0
    long_months: PositiveFloat = 18.0

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if unknown := [name for name in self.measures if not is_measure(name)]:
            raise ValueError(
                f"`measures` names {', '.join(unknown)}, which is no measure. Use a column of "
                "shape.tsv or an exponent, or one of another region, such as core_sphericity"
            )
        if invalid_models := [
            n for n, terms in self.models.items() if n in BUILT_IN_MODELS or not terms
        ]:
            raise ValueError(
                f"`models.{invalid_models[0]}` needs at least one term, and a name other than "
                f"{', '.join(BUILT_IN_MODELS)}"
            )
        if measures := sorted(filter(is_measure, self.categorical_columns)):
            raise ValueError(
                f"`categorical` or `reference_levels` names the measure {measures[0]}, but only "
                "columns of the clinical table can be categorical"
            )
        return self

    @property
    def categorical_columns(self) -> frozenset[str]:
        """The columns whose values are levels even if they are numbers."""
        return frozenset(map(get_column_name, (*self.categorical, *self.reference_levels)))

    @property
    def tested_measures(self) -> tuple[str, ...]:
        """The measures that are tested against survival."""
        return tuple(dict.fromkeys(self.measures or TESTED_MEASURES))

    @property
    def terms(self) -> tuple[str, ...]:
        """Every term that occurs in any model, without duplicates."""
        custom_terms = (term for terms in self.models.values() for term in terms)
        explicit_terms = (*self.tested_measures, *custom_terms, *self.covariates, *self.strata)
        volume_terms = (get_volume_term(term) for term in explicit_terms if term in REGIONAL_TERMS)
        return tuple(dict.fromkeys((*explicit_terms, *volume_terms)))

    @property
    def clinical_terms(self) -> tuple[str, ...]:
        return tuple(term for term in self.terms if not is_measure(term))
