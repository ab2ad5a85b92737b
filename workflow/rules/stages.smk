# The names, settings and input functions of the scientific stages.

from gliomorph.generators.names import (
    CORE_GENERATORS,
    REORDERED_GENERATORS,
    list_additional_generators,
)
from gliomorph.pipeline.planning import variants
from gliomorph.core.saved_model import STORED_SECTIONS, FILES, MANIFEST
from gliomorph.core.model_terms import is_model_measure

EXTRA_GENERATORS = list_additional_generators(SETTINGS.generators)
ENCODINGS = variants.build_encodings(SETTINGS)
ENCODERS = {e.encoder: e.settings for e in reversed(ENCODINGS.values())}
SENSITIVITY_FITS = variants.build_sensitivity_fits(SETTINGS)
FITS = SENSITIVITY_FITS | variants.build_study_fits(SETTINGS)
ROBUSTNESS_FITS = [name for name in ("morph", "reverse", *EXTRA_GENERATORS) if name != "sdf"]

ENCODED_STEMS = SEGMENTED_STEMS if "dynamics" in CAPABILITIES else []
PATIENT_BY_FITTED_SUBJECT = {
    s.subject: s.patient for s in STUDY.scans if s.has_images and s.has_mask
}
TERMS = [
    *SETTINGS.statistics.terms,
    *SETTINGS.prediction.measure_terms,
    *(MODEL.terms if MODEL else []),
]
# Survival models of shape alone do not wait for training.
NEEDS_ODE = bool(ENCODED_STEMS) and any(map(is_model_measure, TERMS))
PATIENT_TABLE = (
    "results/work/mask_subjects.tsv" if ENCODED_STEMS and not NEEDS_ODE else "results/subjects.tsv"
)
SURVIVAL_TABLES = [
    *("flow", "baseline", "sites", "cox", "added_value"),
    *(["validation"] if MODEL else []),
]
SAVED_MODEL = [] if MODEL or not MASK_SCANS else [f"results/model/{MANIFEST}"]
# Masks alone have no other exponent than the direct one.
ESTIMATOR = SETTINGS.estimator if ENCODED_STEMS or SETTINGS.estimator == "paper" else "direct"

ENCODING_KEYS = ("seed", "tumour", "trajectories", "autoencoder.latent_size")
SPECK_KEYS = ("preprocess.spacing_mm", "shape.speck_volume_ml", "shape.speck_gap_mm")
STEADY_KEYS = (
    *("steady.jitter", "steady.pose", "steady.shrink", "steady.mirrors"),
    *SPECK_KEYS,
    *ENCODING_KEYS,
)
MIRROR_COUNT = 1 if MODEL else variants.count_mirrored_copies(len(ENCODED_STEMS), SETTINGS)
LYAPUNOV_KEYS = (
    "seed",
    "lyapunov.window",
    "lyapunov.steps",
    "lyapunov.jacobian_steps",
    "lyapunov.perturbation",
)


def declare_display_settings(*keys):
    """Return `declare_settings(*keys)` plus the estimator that figures and pages display."""
    return declare_settings(*keys) | {"estimator": ESTIMATOR}


def select_training_settings(wildcards):
    settings = ENCODERS[wildcards.encoder]
    on_tumours = settings.autoencoder.train_on == "tumour"
    frames = ("tumour", "trajectories") if on_tumours else ()
    return select_settings(settings, "seed", "autoencoder", "preprocess.grid", *frames)


def get_weights_path(encoder="main"):
    return (
        MODEL.get_part_path("autoencoder")
        if MODEL
        else f"results/work/autoencoder/{encoder}.safetensors"
    )


def get_ensemble_path(fit="steady"):
    if MODEL:
        return MODEL.get_part_path("paper_dynamics" if fit == "morph" else "dynamics")
    return f"results/work/ode/{fit}.safetensors"


def get_stack_path(name):
    return f"results/work/stacks/{name}.npz"


def list_latent_files(wildcards):
    variant = wildcards.stack in ENCODINGS and wildcards.stack not in CORE_GENERATORS
    directory = "results/work/latents" if variant else "results/latents"
    return [f"{directory}/{wildcards.stack}/{stem}.npz" for stem in SEGMENTED_STEMS]


def select_fit_settings(wildcards):
    split = ("reliability.holdout",) if FITS[wildcards.fit].holdout else ()
    return select_settings(FITS[wildcards.fit].settings, "seed", "ode", *split)


def list_exponent_tables(fit):
    if MODEL:
        return [f"results/work/scores/{fit}/{stem}.tsv" for stem in ENCODED_STEMS]
    return [f"results/work/exponents/{fit}.tsv"] if ENCODED_STEMS else []


def list_batch_masks(wildcards):
    scans = MASK_BATCHES[wildcards.batch]
    return list_scan_files([*scans, *filter(None, (scan.select_second_mask() for scan in scans))])


def get_figure_inputs(entry):
    return {
        name: PATIENT_TABLE if name == registry.PATIENTS_INPUT else f"results/{path}"
        for name, path in entry.inputs.items()
    }


def list_export_paths(*names):
    return [f"results/exports/{{subject}}/{name}" for name in names]


def list_preparation_checks(wildcards):
    is_raw = wildcards.subject in RAW_SCANS
    return [PREPARED_OUTPUTS["check"].format(subject=wildcards.subject)] if is_raw else []


def list_upstream_checks(wildcards):
    """Return the check results of the jobs that write the subject's images and mask."""
    is_automatic = wildcards.subject in UNSEGMENTED_SCANS
    paths = [SEGMENTATION_CHECK.format(subject=wildcards.subject)] if is_automatic else []
    return list_preparation_checks(wildcards) + paths


def get_growth_source(stem, with_second_mask=False):
    """Return the arguments that load a scan for the growth model: its mask and its cavity rule."""
    scan = GROWTH_SCANS[stem]
    mask_2 = scan.mask_2 if with_second_mask else ""
    return replace(scan.select_mask(), mask_2=mask_2), has_cavity_in_necrosis(scan)


def list_growth_masks(wildcards):
    return list_scan_files([GROWTH_SCANS[wildcards.subject].select_mask()])


def list_repeat_masks(wildcards):
    scan = GROWTH_SCANS[wildcards.subject]
    return list_scan_files(filter(None, [scan.select_mask(), scan.select_second_mask()]))


def list_growth_repeats(wildcards):
    """Return the repeat files of a sample of patients' first scans, those with `mask_2` first."""
    scans = sorted(GROWTH_SCANS.values(), key=lambda scan: scan.visit, reverse=True)
    first_scans = {scan.patient: scan for scan in scans}
    order = sorted(
        first_scans.values(),
        key=lambda scan: (not scan.mask_2, sha256(scan.patient.encode()).digest()),
    )
    sample = order[: SETTINGS.growth.repeat_patients]
    return [f"results/work/growth/repeats/{scan.stem}.json" for scan in sample]


def list_outcome_headers():
    """Return the names of the clinical columns that hold outcomes."""
    targets = SETTINGS.prediction.resolved_targets
    headers = ["survival_days", "event", *targets, *(each.column for each in targets.values())]
    if columns := SETTINGS.clinical_columns:
        for outcome in (columns, *columns.outcomes.values()):
            headers += [outcome.time, outcome.censored_time, outcome.event]
    return sorted(set(filter(None, headers)))
