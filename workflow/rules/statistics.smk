# From per-subject values to the cohort's tables.


rule tabulate_subjects:
    input:
        shape="results/shape.tsv",
        regions="results/regions.tsv",
        growth=list_tables("growth_model") if USES_GROWTH else [],
        steady=list_exponent_tables("steady"),
        paper=list_exponent_tables("morph"),
        clinical="results/work/clinical.tsv",
        checks=CHECKS_FILE,
        flags=[f"results/work/volumes/flags/{stem}.json" for stem in ENCODED_STEMS],
        model=MODEL.input_paths if MODEL else [],
    output:
        subjects="results/subjects.tsv",
        reference="results/tables/reference.tsv",
        visits="results/tables/visits.tsv",
        spectrum="results/tables/lyapunov_spectrum.tsv",
    log:
        "results/logs/tabulate_subjects.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_display_settings("lyapunov.band", "lyapunov.twins", "statistics"),
        terms=TERMS,
    script:
        "../scripts/tabulate_subjects.py"


# The same without the ODE's exponents, for survival models that need no training.
use rule tabulate_subjects as tabulate_masks with:
    input:
        shape="results/shape.tsv",
        regions="results/regions.tsv",
        growth=list_tables("growth_model") if USES_GROWTH else [],
        clinical="results/work/clinical.tsv",
        checks=CHECKS_FILE,
        model=MODEL.input_paths if MODEL else [],
    output:
        subjects="results/work/mask_subjects.tsv",
    log:
        "results/logs/tabulate_masks.log",


rule summarise_phase:
    input:
        subjects="results/subjects.tsv",
    output:
        phase="results/tables/phase.tsv",
        density="results/tables/phase_density.tsv",
    log:
        "results/logs/summarise_phase.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_display_settings("lyapunov.band"),
    script:
        "../scripts/summarise_phase.py"


rule summarise_robustness:
    input:
        subjects="results/subjects.tsv",
        exponents=expand(rules.score_fit.output, fit=ROBUSTNESS_FITS),
        controls="results/work/controls/morph.tsv",
        noisy="results/work/noisy_dimensions.tsv",
        errors="results/tables/trajectory_errors.tsv",
    output:
        cross_generator="results/tables/cross_generator.tsv",
        grid="results/tables/robustness_subjects.tsv",
        summary="results/tables/robustness.tsv",
    log:
        "results/logs/summarise_robustness.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("seed", "generators", "lyapunov.band"),
        fits=ROBUSTNESS_FITS,
    script:
        "../scripts/summarise_robustness.py"


rule summarise_reliability:
    input:
        **(
            {
                "steady": "results/work/exponents/steady.tsv",
                "paper": "results/work/exponents/morph.tsv",
                "steady_controls": "results/work/controls/steady.tsv",
                "paper_controls": "results/work/controls/morph.tsv",
                "holdout": "results/work/holdout_errors.tsv",
            }
            if "training" in CAPABILITIES
            else {}
        ),
        subjects="results/subjects.tsv",
    output:
        points="results/tables/reliability_subjects.tsv",
        summary="results/tables/reliability.tsv",
    log:
        "results/logs/summarise_reliability.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/summarise_reliability.py"


rule summarise_fidelity:
    input:
        subjects="results/subjects.tsv",
        fidelity="results/tables/fidelity_subjects.tsv",
        losses="results/tables/training/autoencoder_main.tsv",
    output:
        summary="results/tables/fidelity.tsv",
        table1="results/tables/table1.tsv",
    log:
        "results/logs/summarise_fidelity.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("autoencoder.latent_size"),
    script:
        "../scripts/summarise_fidelity.py"


rule summarise_sensitivity:
    input:
        subjects="results/subjects.tsv",
        exponents=expand(rules.score_fit.output, fit=SENSITIVITY_FITS),
        controls=expand(rules.score_controls.output, fit=SENSITIVITY_FITS),
        grids="results/tables/sensitivity_df.tsv",
    output:
        "results/tables/sensitivity.tsv",
    log:
        "results/logs/summarise_sensitivity.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("lyapunov.band"),
        fits=list(SENSITIVITY_FITS),
    script:
        "../scripts/summarise_sensitivity.py"


rule compare_with_paper:
    input:
        subjects="results/subjects.tsv",
        tables=list_tables(
            "table1", "fidelity", "robustness", "cross_generator", requires="training"
        ),
    output:
        report(
            "results/tables/paper_comparison.tsv",
            caption="../report/paper_comparison.rst",
            category="Tables",
            labels={"table": "Beside the paper"},
        ),
    log:
        "results/logs/compare_with_paper.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("lyapunov.band"),
        sources=["gliomorph/statistics/paper/paper_values.tsv"],
    script:
        "../scripts/compare_with_paper.py"
