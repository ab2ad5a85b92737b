"""Each figure's module, input files and caption. Imports no plotting library."""

from typing import NamedTuple

from gliomorph.core.capabilities import Capability

FORMATS = ("png", "pdf", "svg")
PATIENTS_INPUT = "patients"  # This parameter receives the input table of the survival analysis.


class FigureSpec(NamedTuple):
    """The inputs and text of one figure, which `draw_<name>` in `module` draws."""

    module: str  # In `gliomorph.figures`.
    inputs: dict[str, str]  # Parameter name -> path under results/.
    capabilities: tuple[Capability, ...]
    title: str
    caption: str
    config_keys: tuple[str, ...] = ()  # Config keys that it reads, beyond the common ones.


def _map_table_paths(*names: str) -> dict[str, str]:
    """Return the path under results/ of each table in `names`, by name."""
    return {name: f"tables/{name}.tsv" for name in names}


_SUBJECTS = {"subjects": "subjects.tsv"}
_PATIENTS = {PATIENTS_INPUT: "subjects.tsv"}
_EXAMPLE = {"example": "work/example.npz"}
_SPACING_KEYS = ("preprocess.spacing_mm",)
_KAPLAN_MEIER_CAPTION = (
    "The groups' limits were fixed beforehand. A hazard ratio above 1, given with its 95% "
    "interval, means that the higher group has the event sooner."
)

FIGURES = {
    "fig1_pipeline": FigureSpec(
        "schematics",
        _EXAMPLE | _SUBJECTS | _map_table_paths("pca_trajectories"),
        ("training",),
        "Figure 1. From scan to map",
        "The tumour of median volume. (A) An autoencoder learns to sum up a scan in a few "
        "numbers, its latent vector. (B) The region is grown by computer. (C) Each "
        "frame is encoded, and a Neural ODE is fitted to the path. (D) The fractal dimension (DF) "
        "and the exponent λ place the tumour among the others.",
        _SPACING_KEYS,
    ),
    "fig2_robustness_tests": FigureSpec(
        "schematics",
        _EXAMPLE,
        ("training",),
        "Figure 2. The robustness tests",
        "The same tumour, grown and shrunk in other ways. A measure of the tumour, rather than "
        "of the simulation, would come out alike under all of them. SDF is the signed distance "
        "function, whose zero level is moved by smooth noise.",
        _SPACING_KEYS,
    ),
    "fig3_trajectories": FigureSpec(
        "trajectories",
        _SUBJECTS | _map_table_paths("pca_trajectories", "pca_variance"),
        ("dynamics",),
        "Figure 3. Three tumours' latent paths",
        "How the autoencoder's summary of a tumour moves as the region is grown, and "
        "how closely the Neural ODE follows it. Shown are the lowest, median and highest λ, or "
        "one tumour per regime when all three occur.",
    ),
    "fig4_phase_map": FigureSpec(
        "phase",
        _SUBJECTS | _map_table_paths("reference"),
        (),
        "Figure 4. The DF-λ phase map",
        "One point per patient. DF says how fully the region fills space. λ says whether a small "
        "change grows (above the band: unstable) or fades (below it: stable) in simulated growth "
        "and shrinkage; these are not clinical states. Where colour changes along an axis, that "
        "measure follows tumour size.",
    ),
    "fig5_density": FigureSpec(
        "phase",
        _SUBJECTS | _map_table_paths("phase_density"),
        (),
        "Figure 5. Where patients gather on the map",
        "Darker areas hold more patients. The density is a Gaussian kernel estimate with Scott's "
        "bandwidth, drawn from a tenth of its peak.",
    ),
    "fig6_cross_generator": FigureSpec(
        "robustness",
        _map_table_paths("cross_generator") | {"holdout": "work/holdout_errors.tsv"},
        ("training",),
        "Figure 6. How well the Neural ODE predicts a path",
        "Lower is better. The ODE has learned something only where its bar is below both guesses "
        "that need no model. (A, B) Training error: fitted to one kind of simulation, and tried "
        "on each kind in the same patients, with the paper's one-sided paired test. (C) Patients "
        "who were kept out of the ODE's fit, though not out of the autoencoder's.",
    ),
    "fig7_df_survival": FigureSpec(
        "survival",
        _PATIENTS | _map_table_paths("survival_trend", "clinical"),
        ("clinical",),
        "Figure 7. DF and survival",
        "One point per patient. Squares are Kaplan-Meier medians, which allow for patients who "
        "are still alive. Nothing here is adjusted for age or volume, and DF rises with volume.",
        ("statistics.combat",),
    ),
    "fig8_kaplan_meier": FigureSpec(
        "survival",
        _map_table_paths("kaplan_meier", "clinical"),
        ("clinical",),
        "Figure 8. Survival with a low and a high value",
        f"Kaplan-Meier curves for the first tested measure. {_KAPLAN_MEIER_CAPTION}",
        ("statistics.combat",),
    ),
    "fig9_survival_map": FigureSpec(
        "phase",
        _PATIENTS,
        ("clinical",),
        "Figure 9. Survival on the phase map",
        "If the map told of survival, short and long survivors would lie apart. A patient who "
        "was alive when last seen, before the limit of long survival, could fall in any group.",
        ("statistics.short_months", "statistics.long_months"),
    ),
    "figS1_fidelity": FigureSpec(
        "autoencoder",
        _map_table_paths("fidelity_subjects", "fidelity"),
        ("training",),
        "Figure S1. Does the autoencoder keep a tumour's shape?",
        "(A) The brightest voxels of the reconstruction, as many as the true region has, are "
        "taken as its region. Shape is kept only if a tumour's own reconstruction does better "
        "than another tumour's, which shares nothing with it but that count. The line is "
        "equality. (B) Whether worse reconstructions change DF more.",
    ),
    "figS2_radii": FigureSpec(
        "robustness",
        _map_table_paths("robustness_subjects", "robustness"),
        ("training",),
        "Figure S2. λ under larger steps",
        "Each point is a patient, grown and shrunk by steps of two radii. Dividing λ by d or L "
        "can make agreement by itself: the second r is what remains once λ is shuffled among "
        "patients, and only the excess over it is owed to λ.",
    ),
    "df_volume": FigureSpec(
        "shape",
        {"shape": "shape.tsv"} | _map_table_paths("ball_curve"),
        (),
        "DF and roughness against volume",
        "(A) Even a perfectly smooth ball gains DF as it grows, so a high DF need not mean an "
        "irregular tumour. (B) A ball of any size has no roughness.",
    ),
    "repeatability": FigureSpec(
        "shape",
        _map_table_paths("repeatability"),
        (),
        "Does each measure repeat?",
        "Each measure is taken again on a changed copy of the mask, or on a second segmentation "
        "where there is one. The intraclass correlation (ICC) is 1 if every patient gets the same "
        "value again, and 0 if the change matters as much as the patient.",
    ),
    "cox_forest": FigureSpec(
        "forest",
        _map_table_paths("cox"),
        ("clinical",),
        "Hazard ratios",
        "Cox models. To the right of 1, a higher value goes with an earlier event; an interval "
        "that crosses 1 is compatible with no effect. Read the first block first: it says what "
        "a measure adds to what is already known to matter.",
    ),
    "kaplan_meier": FigureSpec(
        "survival",
        _map_table_paths("kaplan_meier", "clinical"),
        ("clinical",),
        "Kaplan-Meier curves for every tested measure",
        f"A panel per measure and outcome. {_KAPLAN_MEIER_CAPTION} The p-values do not allow for "
        "several tests.",
        ("statistics.combat",),
    ),
    "validation": FigureSpec(
        "validation",
        _map_table_paths("validation", "validation_subjects"),
        ("validation",),
        "The saved model on new patients",
        "(A) Concordance is how often the model rightly says which of two patients has the event "
        "first. A measure helps only if its model beats the grey one, which lacks it. (B) The "
        "patients whom the model calls low and high risk. (From C) Their predicted and observed "
        "survival at each time, with 95% intervals. A slope under 1 means that the model "
        "exaggerates.",
    ),
    "prediction": FigureSpec(
        "prediction",
        _map_table_paths("prediction", "prediction_curves"),
        ("prediction",),
        "Prediction: discrimination, calibration and net benefit",
        "A row per target, on patients whom the model did not see. The baseline has age and the "
        "regions' volumes, and the full model adds the other predictors. Calibration compares "
        "predicted with observed risk in groups of patients, with 95% intervals. A model helps "
        "decisions at the thresholds where its net benefit is above both grey lines.",
    ),
    "prediction_coefficients": FigureSpec(
        "prediction",
        _map_table_paths("prediction_coefficients"),
        ("prediction_development",),
        "Prediction: how stable the coefficients are",
        "Each point is a coefficient of the final full model, and its line spans 95% of the "
        "cross-validation's fits. The fits share most patients, so it is no confidence interval.",
    ),
    "reliability": FigureSpec(
        "robustness",
        _map_table_paths("reliability_subjects", "reliability"),
        ("training",),
        "Can λ be trusted?",
        "Each point is a patient. (A to C) The Neural ODE's exponent, and (D to F) the paper's "
        "estimate of it. (G to I) The twins check: how fast a tumour and its twins really drift "
        "apart once encoded, against the ODE's prediction and the drift of the masks themselves.",
    ),
    "reconstruction": FigureSpec(
        "autoencoder",
        {"reconstruction": "work/reconstruction.npz"},
        ("training",),
        "A scan and its reconstruction",
        "The tumour of median volume, in one grey scale. The reconstruction shows what the latent "
        "vector is known to hold; detail that it lacks may never reach the Neural ODE.",
        _SPACING_KEYS,
    ),
    "tracking": FigureSpec(
        "trajectories",
        _map_table_paths("tracking"),
        ("dynamics",),
        "What the model's numbers track",
        "Rank correlations of the three main latent components, and of each exponent, with plain "
        "properties of the region. A value near 1 or −1 means that the number says little more "
        "than that property does.",
    ),
    "attractors": FigureSpec(
        "attractors",
        {"silhouettes": "work/silhouettes.npz"}
        | _map_table_paths("attractors", "flow_field", "flow_trajectories"),
        ("training",),
        "The learned flow and its attractors",
        "The direction in which the Neural ODE moves a latent state, under two ways of fitting "
        "it, with up to 40 tumours' paths. An attractor is a state that paths settle into. It "
        "deserves attention only if most fits find it (a larger mark) and it lies within the data. "
        "Paths pass saddles and slow points without staying.",
        _SPACING_KEYS,
    ),
    "training_loss": FigureSpec(
        "autoencoder",
        _map_table_paths("fidelity_subjects")
        | {
            "autoencoder": "tables/training/autoencoder_main.tsv",
            "ode": "tables/training/ode_steady.tsv",
            "training_errors": "work/training_errors.tsv",
        },
        ("training",),
        "Training errors",
        "A model has learned only where its curve falls below both grey lines, which are the "
        "errors of guesses that need no model. (A) The autoencoder. (B) The fits behind λ (ODE).",
        ("autoencoder.train_on",),
    ),
    "visits": FigureSpec(
        "shape",
        _map_table_paths("visits"),
        ("visits",),
        "Patients over real time",
        "Each line is one patient. A region that has gone has a volume of zero, and no DF or λ.",
    ),
    "follow_up": FigureSpec(
        "follow_up",
        _map_table_paths("follow_up", "forecast", "follow_up_summary"),
        ("follow_up",),
        "Follow-up and forecast",
        "Up to six patients with long follow-up, evenly spread by mean volume. Classes use "
        "volumes and, from masks, new lesions; they are not a RANO assessment.",
    ),
    "sensitivity": FigureSpec(
        "robustness",
        _map_table_paths("sensitivity"),
        ("training", "sensitivity"),
        "Sensitivity to open choices",
        "Each row changes one choice that the paper leaves open. The row with another ODE seed "
        "shows how much chance alone changes.",
    ),
}


def list_available_figures(capabilities: set[str]) -> list[str]:
    """Return the names of the figures that a study with `capabilities` can draw."""
    if "volume_table" in capabilities:  # Every other figure needs scans.
        return ["follow_up"]
    return [name for name, spec in FIGURES.items() if set(spec.capabilities) <= capabilities]
