# Prediction models: their development, or the application of a saved model's.

from gliomorph.core.model_terms import is_measure

PREDICTION_TABLES = ["prediction"] + [
    f"prediction_{name}" for name in ("targets", "curves", "coefficients", "subjects")
]
# Targets of shape measures alone do not wait for the other groups of predictors.
USES_FEATURES = bool(MODEL) or not all(
    target.predictors and all(name == "shape" or is_measure(name) for name in target.predictors)
    for target in SETTINGS.prediction.targets.values()
)
PREDICTOR_TABLES = FEATURE_TABLES if USES_FEATURES else {}
PREDICTION_INPUTS = {
    "subjects": PATIENT_TABLE,
    "regions": "results/regions.tsv",
    "features": list(PREDICTOR_TABLES.values()),
}
PREDICTION_OUTPUTS = {name: f"results/tables/{name}.tsv" for name in PREDICTION_TABLES}

if MODEL:

    rule apply_predictors:
        input:
            **PREDICTION_INPUTS,
            model=str(MODEL.directory / MANIFEST),
        output:
            **PREDICTION_OUTPUTS,
        log:
            "results/logs/apply_predictors.log",
        conda:
            CPU_ENV
        resources:
            **build_resources(1000, 10),
        params:
            settings=declare_settings("prediction"),
            groups=list(PREDICTOR_TABLES),
        script:
            "../scripts/apply_predictors.py"

else:

    rule develop_predictors:
        input:
            **PREDICTION_INPUTS,
        output:
            **PREDICTION_OUTPUTS,
            models="results/work/prediction.json",
        log:
            "results/logs/develop_predictors.log",
        conda:
            CPU_ENV
        resources:
            **build_resources(
                2000,
                10,
                seconds_per_scan=len(SETTINGS.prediction.targets)
                * SETTINGS.prediction.repeats
                / 10,
            ),
        params:
            settings=declare_settings(
                "seed",
                "prediction",
                "statistics.combat",
                "statistics.categorical",
                "statistics.reference_levels",
            ),
            groups=list(PREDICTOR_TABLES),
        script:
            "../scripts/develop_predictors.py"


rule prediction:
    input:
        require_capability(
            "prediction",
            "This target needs `prediction.targets`, or a `model` that was saved with them.",
            [*PREDICTION_OUTPUTS.values(), *list_figures("prediction", "prediction_coefficients")],
        ),
