"""The portable model directory: safetensors and JSON, with no IDs, images or patient values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open

from gliomorph import __version__
from gliomorph.core.errors import InputError
from gliomorph.core.files import compute_checksum, read_json, write_json
from gliomorph.core.training_cohort import TrainingCohort, find_training_cohort
from gliomorph.settings import Settings, parse_settings
from gliomorph.settings.flattening import flatten_config
from gliomorph.settings.migrations import migrate_settings
from gliomorph.settings.prediction import PredictionSettings

FORMAT = 3
MANIFEST = "model.json"
# Only `reference` is in every model: masks alone fit no network, and `survival` needs outcomes.
FILES = {
    **{
        name: f"{name}.safetensors"
        for name in ("autoencoder", "dynamics", "paper_dynamics", "reference")
    },
    "survival": "survival.json",
    "prediction": "prediction.json",
}
STORED_SECTIONS = (
    "seed",
    "preprocess",
    "tumour",
    "shape",
    "autoencoder",
    "trajectories",
    "steady",
    "ode",
    "lyapunov",
)
ADJUSTABLE_KEYS = ("lyapunov.band",)


@dataclass(frozen=True)
class SavedModel:
    """A validated model directory, as returned by `open_model`."""

    directory: Path
    settings: Settings
    is_synthetic: bool
    training_cohort: TrainingCohort | None  # None if overlap with it cannot be checked.
    parts: Mapping[str, str]  # Name in FILES -> its file.
    verdicts: Sequence[Mapping[str, str]]
    reference_scan_count: int
    reference_grades: Mapping[str, int]  # Scan count by grade, for grades with enough patients.

    @property
    def input_paths(self) -> list[str]:
        """The manifest, then the training cohort's record if it is available."""
        record_path = self.training_cohort.record_path if self.training_cohort else None
        return [str(path) for path in (self.directory / MANIFEST, record_path) if path]

    @property
    def report_fields(self) -> dict[str, Any]:
        """The fields of the report's study results that describe this model."""
        return {
            "model_scan_count": self.reference_scan_count,
            "reference_grades": self.reference_grades,
            "overlap_checked": self.training_cohort is not None,
        }

    def get_part_path(self, name: str) -> str:
        """Return the path of the file that holds the model part `name`, a key of `FILES`."""
        return str(self.directory / (self.parts.get(name) or FILES[name]))

    @property
    def survival(self) -> dict[str, Any] | None:
        """The contents of survival.json, or None if the model has no Cox models."""
        return read_json(self.get_part_path("survival")) if "survival" in self.parts else None

    @property
    def prediction(self) -> dict[str, Any] | None:
        """The contents of prediction.json, or None if the model has no prediction targets."""
        return read_json(self.get_part_path("prediction")) if "prediction" in self.parts else None

    @property
    def terms(self) -> list[str]:
        """The terms that the Cox and prediction models read, named as in the settings."""
        models = (self.survival or {}).get("models", [])
        columns = [c for m in models for c in (*(t["term"] for t in m["codings"]), *m["strata"])]
        targets = (self.prediction or {}).get("targets", {})
        prediction = PredictionSettings(targets={k: v["settings"] for k, v in targets.items()})
        columns += [*prediction.clinical_terms, *prediction.measure_terms]
        return list(dict.fromkeys(column.removeprefix("clinical_") for column in columns))

    def apply_model_settings(
        self, user_settings: Settings, overrides: Mapping[str, Any]
    ) -> Settings:
        """Return `user_settings` with the sections in `STORED_SECTIONS` taken from the model.

        Raise `InputError` if the user set one of their keys to another value, unless the key is in
        `ADJUSTABLE_KEYS`. `overrides` is the config that the command set explicitly, which is
        needed because an explicit value can equal its default.
        """
        user_values, model_values, default_values = (
            _flatten_stored_settings(s) for s in (user_settings, self.settings, Settings())
        )
        explicit_values = flatten_config(overrides)
        conflicting_keys = [
            key
            for key in user_values
            if user_values[key] != model_values[key]
            and (key in explicit_values or user_values[key] != default_values[key])
        ]
        if violations := [
            f"{key} = {model_values[key]}" for key in conflicting_keys if key not in ADJUSTABLE_KEYS
        ]:
            raise InputError(
                f"The model in {self.directory} fixes {', '.join(violations)}. Remove yours."
            )
        values = self.settings.model_dump(include=set(STORED_SECTIONS))
        for key in conflicting_keys:
            section, name = key.split(".")
            values[section][name] = user_values[key]
        return user_settings.apply_overrides(values)


def _flatten_stored_settings(settings: Settings) -> dict[str, Any]:
    """Return the `STORED_SECTIONS` of `settings` by dotted key."""
    return flatten_config(settings.model_dump(include=set(STORED_SECTIONS)))


def write_manifest(directory: Path, parts: Sequence[str], **fields: Any) -> None:
    """Write `directory`/model.json with the format, the checksums of `parts`, and `fields`."""
    checksums = {FILES[part]: compute_checksum(directory / FILES[part]) for part in parts}
    write_json(
        directory / MANIFEST,
        {"format": FORMAT, "gliomorph": __version__, "checksums": checksums} | fields,
    )


def _migrate_format_1(manifest: dict[str, Any], parts: dict[str, str]) -> None:
    """Migrate `manifest` and `parts` in place: format 1 had one ensemble and no verdicts."""
    parts["paper_dynamics"] = parts["dynamics"]
    text = "This model was saved without a check of whether its {} had learned."
    manifest["verdicts"] = [
        {"part": part, "verdict": "not assessed", "text": text.format(name)}
        for part, name in (("autoencoder", "autoencoder"), ("flow", "Neural ODE"))
    ]


def _count_reference_rows(path: Path) -> int:
    """Return the row count of a format 1 or format 2 reference file."""
    with safe_open(path, "numpy") as reference:
        return len(reference.get_tensor("df")) if "df" in list(reference.keys()) else 0


def open_model(folder: str | Path) -> SavedModel:
    """Validate the format and checksums of a model directory, and return the model."""
    folder = Path(folder).expanduser().resolve()
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} has no {MANIFEST}. Name a finished run's results/model directory."
        )
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] > FORMAT:
            raise InputError(
                f"The model in {folder} has format {manifest['format']}, and this gliomorph reads "
                f"up to {FORMAT}. Upgrade gliomorph."
            )
        parts = {part: name for part, name in FILES.items() if name in manifest["checksums"]}
        for name in {*parts.values(), FILES["reference"]}:
            if compute_checksum(folder / name) != manifest["checksums"][name]:
                raise ValueError(f"{name} does not match its checksum")
        if manifest["format"] == 1:
            _migrate_format_1(manifest, parts)
        if manifest["format"] < 3:
            survival = read_json(folder / parts["survival"]) if "survival" in parts else None
            cohort: TrainingCohort | None = TrainingCohort.from_embedded_hashes(manifest, survival)
            scan_count = _count_reference_rows(folder / FILES["reference"])
        else:
            cohort = find_training_cohort(folder / MANIFEST)
            scan_count = manifest["reference_scan_count"]
        settings = parse_settings(migrate_settings(manifest["settings"], manifest["format"]))
        return SavedModel(
            folder,
            settings,
            manifest["synthetic"],
            cohort,
            parts,
            manifest["verdicts"],
            scan_count,
            manifest.get("reference_grades", {}),
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy it again.") from None
