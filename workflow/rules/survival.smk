# Patient characteristics, survival analysis and external validation.


rule describe_patients:
    input:
        subjects=PATIENT_TABLE,
    output:
        flow="results/tables/flow.tsv",
        left_out="results/tables/left_out.tsv",
        selection="results/tables/selection.tsv",
        baseline="results/tables/baseline.tsv",
        sites="results/tables/sites.tsv",
    log:
        "results/logs/describe_patients.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 10),
    params:
        settings=declare_settings("estimator", "statistics"),
        clinical="clinical" in CAPABILITIES,
    script:
        "../scripts/describe_patients.py"


rule analyse_survival:
    input:
        subjects=PATIENT_TABLE,
    output:
        clinical="results/tables/clinical.tsv",
        curves="results/tables/kaplan_meier.tsv",
        trend="results/tables/survival_trend.tsv",
        cox="results/tables/cox.tsv",
        models="results/work/survival.json",
    log:
        "results/logs/analyse_survival.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 10, seconds_per_scan=0.2),
    params:
        settings=declare_settings("estimator", "statistics"),
    script:
        "../scripts/analyse_survival.py"


rule assess_added_value:
    input:
        subjects=PATIENT_TABLE,
    output:
        added_value="results/tables/added_value.tsv",
        model_concordance="results/tables/model_concordance.tsv",
    log:
        "results/logs/assess_added_value.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 10, seconds_per_scan=0.2),
    params:
        settings=declare_settings("seed", "statistics"),
    script:
        "../scripts/assess_added_value.py"


rule validate_model:
    input:
        subjects=PATIENT_TABLE,
        model=[str(MODEL.directory / MANIFEST)] if MODEL else [],
    output:
        summary="results/tables/validation.tsv",
        patients="results/tables/validation_subjects.tsv",
    log:
        "results/logs/validate_model.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 10),
    params:
        settings=declare_settings("statistics"),
    script:
        "../scripts/validate_model.py"
