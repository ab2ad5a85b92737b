# The saved model and its quality verdicts.

from gliomorph.core.training_cohort import RECORD_PATH

MODEL_PARTS = {
    **({"survival": rules.analyse_survival.output.models} if "clinical" in CAPABILITIES else {}),
    **(
        {"prediction": "results/work/prediction.json"}
        if "prediction_development" in CAPABILITIES
        else {}
    ),
    **(
        {
            "autoencoder": get_weights_path(),
            "dynamics": get_ensemble_path(),
            "paper_dynamics": get_ensemble_path("morph"),
        }
        if "training" in CAPABILITIES
        else {}
    ),
}


rule judge_model:
    input:
        fidelity=list_tables("fidelity_subjects", requires="training"),
        holdout=rules.score_holdout.output if "training" in CAPABILITIES else [],
        model=[str(MODEL.directory / MANIFEST)] if MODEL else [],
    output:
        "results/tables/verdicts.tsv",
    log:
        "results/logs/judge_model.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/judge_model.py"


rule list_unsaved_models:
    input:
        survival=rules.analyse_survival.output.models,
    output:
        table="results/tables/unsaved_models.tsv",
    log:
        "results/logs/list_unsaved_models.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/list_unsaved_models.py"


rule export_model:
    input:
        **MODEL_PARTS,
        subjects="results/subjects.tsv",
        verdicts="results/tables/verdicts.tsv",
        checks=CHECKS_FILE,
    output:
        **{name: f"results/model/{FILES[name]}" for name in (*MODEL_PARTS, "reference")},
        manifest=f"results/model/{MANIFEST}",
        training_cohort=f"results/{RECORD_PATH}",
    log:
        "results/logs/export_model.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings(*STORED_SECTIONS),
        parts=list(MODEL_PARTS),
        synthetic=STUDY.source is None,
    script:
        "../scripts/export_model.py"
