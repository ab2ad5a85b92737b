# The target rules.

NO_TRAINING_MESSAGE = "This target needs scans with four channels and a mask, and no saved `model`."
NO_SURVIVAL_MESSAGE = "No survival times were found. Set `clinical` and `clinical_columns`."
COHORT_FILES = [
    "results/cohort.tsv",
    "results/cohort_summary.txt",
    "results/work/accepted.json",
    "results/work/accepted_second_masks.json",
    *list_tables("unmatched_ids", "unused"),
]
SHAPE_FILES = [
    "results/shape.tsv",
    "results/regions.tsv",
    *list_tables("repeatability", "uncertainty"),
]


rule all:
    input:
        "results/report/index.html",
        [*COHORT_FILES, *SHAPE_FILES] if STUDY.scans else [],
        list_figures(),
        SAVED_MODEL,


rule cohort:
    input:
        COHORT_FILES if STUDY.scans else list_tables("follow_up"),


rule shape:
    input:
        require_masks(SHAPE_FILES),


rule phase_map:
    input:
        require_masks(
            list_figures("fig3_trajectories", "fig4_phase_map", "fig5_density", "training_loss")
        ),
        SAVED_MODEL,


rule robustness:
    input:
        require_capability(
            "training",
            NO_TRAINING_MESSAGE,
            list_figures(
                "fig2_robustness_tests", "fig6_cross_generator", "figS2_radii", "reliability"
            ),
        ),


rule survival:
    input:
        require_capability(
            "clinical", NO_SURVIVAL_MESSAGE, list_figures("fig7_df_survival", "fig8_kaplan_meier")
        ),
        list_figures("cox_forest", "kaplan_meier", "validation"),
        # The map shows λ, for which nothing is trained unless a survival model uses it.
        list_figures("fig9_survival_map") if NEEDS_ODE or not ENCODED_STEMS else [],
        list_tables(*SURVIVAL_TABLES),


rule figures:
    input:
        list_figures(),


rule sensitivity:
    input:
        require_capability(
            "training",
            NO_TRAINING_MESSAGE,
            expand("results/figures/sensitivity.{suffix}", suffix=FORMATS),
        ),
