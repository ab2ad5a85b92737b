"""A study's settings, scans, tables and model, resolved before any job runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gliomorph.cohort.discovery.scan_discovery import find_scans, find_tables, list_files
from gliomorph.cohort.scan import Scan
from gliomorph.cohort.synthetic.file_plan import add_extra_masks, list_synthetic_files
from gliomorph.cohort.volume_table import is_volume_table
from gliomorph.core.capabilities import Capability
from gliomorph.core.errors import InputError
from gliomorph.core.saved_model import SavedModel, open_model
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.pipeline.planning.preparation_plan import PreparationPlan, plan_preparation
from gliomorph.settings import Settings, parse_settings

SYNTHETIC_DIRECTORY = Path("results/synthetic")


@dataclass(frozen=True)
class Study:
    """The inputs of one command, resolved from its settings and from file names."""

    settings: Settings
    source: Path | None  # None for the synthetic cohort.
    scans: list[Scan]  # Empty only where `source` is a visit table of volumes.
    clinical: Path | None
    grades: list[Path]
    model: SavedModel | None
    skipped_inputs: list[SkippedInput] = field(default_factory=list)  # Judged by file name.
    preparation: PreparationPlan = field(default_factory=PreparationPlan)

    @property
    def watermark(self) -> str:
        """The text that marks figures as synthetic, or "" for real data and a real model."""
        if self.source is None:
            return "synthetic data"
        return "model trained on synthetic data" if self.model and self.model.is_synthetic else ""

    @property
    def capabilities(self) -> set[Capability]:
        """The capabilities of the study, which determine its targets and figures."""
        has_dynamics = any(scan.has_images and scan.has_mask for scan in self.scans)
        has_visits = len({scan.patient for scan in self.scans}) < len(self.scans)
        has_dynamics &= not self.model or "autoencoder" in self.model.parts
        columns = self.settings.clinical_columns
        has_survival = self.clinical is not None and (
            columns is None or columns.has_times or bool(columns.outcomes)
        )
        has_targets = bool(self.scans and self.settings.prediction.targets)
        availability: dict[Capability, bool] = {
            "dynamics": has_dynamics,
            "training": has_dynamics and not self.model,
            "clinical": has_survival,
            "validation": bool(self.model) and has_survival,
            "prediction": has_targets or bool(self.model and "prediction" in self.model.parts),
            "prediction_development": has_targets and not self.model,
            "visits": has_visits,
            "volume_table": not self.scans,
            "follow_up": has_visits or not self.scans,
        }
        return {capability for capability, is_available in availability.items() if is_available}


def plan_study(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Study:
    """Validate `config`, open the saved model, and discover the scans and tables.

    `overrides` is the part of `config` that --config or --configfile set. A saved model's own
    settings replace the corresponding defaults.
    """
    settings = parse_settings(config)
    model = open_model(settings.model) if settings.model else None
    if model:
        settings = model.apply_model_settings(settings, overrides)
    skipped_inputs: list[SkippedInput] = []
    if settings.data is None:
        source, paths = None, list_synthetic_files(SYNTHETIC_DIRECTORY, settings.synthetic.subjects)
        scans = find_scans(
            SYNTHETIC_DIRECTORY, settings.apply_overrides({"layout": "brats2020"}), paths
        )
        scans = add_extra_masks(scans, SYNTHETIC_DIRECTORY, settings.synthetic)
    else:
        source = Path(settings.data).expanduser().resolve()
        if is_volume_table(source, settings.follow_up):
            if settings.clinical or model:
                raise InputError(f"`clinical` and `model` need scans, and {source} lists volumes.")
            return Study(settings, source, [], None, [], None)
        paths = list_files(source, skipped_inputs) if source.is_dir() else []
        scans = find_scans(source, settings, paths if source.is_dir() else None, skipped_inputs)
    clinical, grades = find_tables(paths, settings)
    table_paths = {str(path) for path in (clinical, *grades)}
    skipped_inputs = [entry for entry in skipped_inputs if entry.name not in table_paths]
    scans, preparation = plan_preparation(scans, settings, skipped_inputs)
    return Study(settings, source, scans, clinical, grades, model, skipped_inputs, preparation)
