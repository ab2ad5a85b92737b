"""Settings that describe the user's input files."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gliomorph.settings.section import SettingsSection, StringList

Layout = Literal["brats2020", "brats2023", "nnunet", "upenn", "ucsf", "lumiere"]


def _parse_labels(raw_value: Any) -> list[Any]:
    """Return `raw_value` as a list of mask values and segment names. Digits are a mask value."""
    labels = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
    for label in labels:
        if isinstance(label, bool) or not re.fullmatch(
            r"0*[1-9]\d*(\.0)?|.*[^\d\s.+-].*", str(label)
        ):
            raise ValueError(f"{label!r} is neither a positive mask value nor a segment name")
    return [int(float(x)) if re.fullmatch(r"[\d.]+", str(x)) else x for x in labels]


LabelList = Annotated[tuple[int | str, ...], BeforeValidator(_parse_labels)]


class LabelSettings(SettingsSection):
    """The mask values or segment names of each tissue. `ignore` lists those that are not tumour."""

    enhancing: LabelList = ()
    necrosis: LabelList = ()
    oedema: LabelList = ()
    ignore: LabelList = ()

    @model_validator(mode="after")
    def _validate_distinct_values(self) -> Self:
        values = self.enhancing + self.necrosis + self.oedema + self.ignore
        if not values or len({str(value).casefold() for value in values}) < len(values):
            raise ValueError("give each mask value exactly one meaning")
        return self


def _expand_yaml_scalars(raw_value: Any) -> Any:
    """Return `raw_value` as a list, with each boolean or None replaced by its YAML spellings.

    YAML parses an unquoted `no` as False and a blank as None, and discards the original text.
    """
    spellings = {True: ["yes", "true", "on"], False: ["no", "false", "off"], None: [""]}
    if raw_value is None or isinstance(raw_value, dict):
        return () if raw_value is None else raw_value
    return [
        text
        for value in (raw_value if isinstance(raw_value, list | tuple) else [raw_value])
        for text in (spellings[value] if isinstance(value, bool | None) else [value])
    ]


CellValues = Annotated[tuple[str, ...], BeforeValidator(_expand_yaml_scalars)]
MissingValues = dict[str, CellValues] | CellValues  # By column name, or one list for all columns.
DateOrder = Literal["dmy", "mdy", "ymd"]


class OutcomeSettings(SettingsSection):
    """The columns that give the time to an event: a duration, or two dates."""

    time: str | None = None
    censored_time: str | None = None
    unit: Literal["days", "weeks", "months", "years"] | None = None
    start: str | None = None
    end: str | None = None
    censored_end: str | None = None
    event: str | None = None
    event_values: CellValues = ()
    censored_values: CellValues = ()
    all_died: bool = False

    @property
    def has_times(self) -> bool:
        return bool(self.time or self.end)

    def _is_omitted(self) -> bool:
        """Return True if the outcome is optional and none of its keys is set."""
        return False

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        if self._is_omitted():
            return self
        has_dates = self.start or self.end or self.censored_end
        if has_dates if self.time else self.censored_time or not (self.start and self.end):
            raise ValueError("give either `time` and `unit`, or the dates `start` and `end`")
        if bool(self.event) != bool(self.event_values):
            raise ValueError("give `event` together with `event_values`, those that mean death")
        if self.event and self.all_died:
            raise ValueError("give either `event` or `all_died`")
        if self.all_died and (self.censored_time or self.censored_end):
            raise ValueError(
                "`all_died` contradicts `censored_time` and `censored_end`. Remove `all_died`: "
                "a row with a value in `time` or `end` is then a death, and the others are censored"
            )
        if overlap := set(self.event_values) & set(self.censored_values):
            raise ValueError(f"{overlap.pop()!r} is in both `event_values` and `censored_values`")
        return self


class ClinicalColumnSettings(OutcomeSettings):
    """The columns of a clinical table whose format is not recognised automatically."""

    id: str
    age: str | None = None
    resection: str | None = None
    grade: str | None = None
    site: str | None = None
    ignore: StringList = ()
    missing_values: MissingValues = ()
    date_order: DateOrder | None = None
    outcomes: dict[str, OutcomeSettings] = Field(default_factory=dict)

    def _is_omitted(self) -> bool:
        # `unit` is excluded because it is also the default unit of `outcomes`.
        return not any(
            getattr(self, name) for name in OutcomeSettings.model_fields if name != "unit"
        )

    @model_validator(mode="after")
    def _validate_outcome_names(self) -> Self:
        for name in self.outcomes:
            if name == "survival" or name.startswith("clinical") or not name.isidentifier():
                raise ValueError(f"name the outcome {name!r} by another word, such as progression")
        return self
