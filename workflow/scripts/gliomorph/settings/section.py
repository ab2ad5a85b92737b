"""The base class and field types of the settings sections."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt


def _coerce_to_list(value: Any) -> Any:
    """Wrap `value` in a list unless it is a list or tuple."""
    return value if isinstance(value, list | tuple) else [value]


StringList = Annotated[tuple[str, ...], BeforeValidator(_coerce_to_list)]
PositiveIntList = Annotated[tuple[PositiveInt, ...], BeforeValidator(_coerce_to_list)]
PercentList = Annotated[
    tuple[Annotated[float, Field(gt=0, lt=50)], ...], BeforeValidator(_coerce_to_list)
]


class SettingsSection(BaseModel):
    """An immutable settings section that rejects unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )
