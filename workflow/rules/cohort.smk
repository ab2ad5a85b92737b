# Validation of every input file, and preprocessing.

from gliomorph.cohort.discovery.layouts import has_cavity_in_necrosis

COHORT_SUMMARY_FILES = ["results/cohort.tsv", "results/cohort_summary.txt", *PREPARATION_TABLES]
SECOND_MASKS = list(filter(None, (scan.select_second_mask() for scan in STUDY.scans)))
CLINICAL_TABLE = [str(STUDY.clinical)] if STUDY.clinical else []
CLINICAL_TERMS = (
    *SETTINGS.statistics.subgroup,
    *SETTINGS.statistics.clinical_terms,
    *(() if MODEL else SETTINGS.prediction.clinical_terms),
)
# New patients need no outcomes to be scored.
OPTIONAL_CLINICAL_TERMS = [*MODEL.terms, *SETTINGS.prediction.clinical_terms] if MODEL else []


rule check_scan:
    input:
        files=lambda wildcards: list_scan_files([SCANS_WITH_IMAGES[wildcards.subject]]),
        upstream=list_upstream_checks,
    output:
        "results/work/checks/{subject}.json",
    log:
        "results/logs/check_scan/{subject}.log",
    priority: 20
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 1, grouped=True),
    params:
        settings=declare_settings("preprocess.spacing_mm"),
        scan=lambda wildcards: SCANS_WITH_IMAGES[wildcards.subject],
    script:
        "../scripts/check_scan.py"


# Scans without images are checked here: a process each would cost more than the check.
rule collect_checks:
    input:
        checks=[f"results/work/checks/{stem}.json" for stem in SCANS_WITH_IMAGES],
        files=list_scan_files(SCANS_WITHOUT_IMAGES),
    output:
        CHECKS_FILE,
    log:
        "results/logs/collect_checks.log",
    priority: 20
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5, seconds_per_scan=0.5),
    params:
        settings=declare_settings("preprocess.spacing_mm"),
        scans=SCANS_WITHOUT_IMAGES,
    script:
        "../scripts/collect_checks.py"


rule list_cohort:
    input:
        checks=CHECKS_FILE,
    output:
        "results/cohort.tsv",
    log:
        "results/logs/list_cohort.log",
    priority: 30
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("tumour"),
        patients=PATIENT_BY_SUBJECT,
        cavity_subjects=[scan.subject for scan in STUDY.scans if has_cavity_in_necrosis(scan)],
    script:
        "../scripts/list_cohort.py"


rule accept_cohort:
    input:
        checks=CHECKS_FILE,
    output:
        "results/work/accepted.json",
    log:
        "results/logs/accept_cohort.log",
    priority: 30
    retries: 0
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("on_invalid"),
        after=COHORT_SUMMARY_FILES,
    script:
        "../scripts/accept_cohort.py"


rule read_clinical:
    input:
        table=CLINICAL_TABLE,
        grades=list(map(str, STUDY.grades)),
    output:
        clinical="results/work/clinical.tsv",
        unmatched="results/tables/unmatched_ids.tsv",
    log:
        "results/logs/read_clinical.log",
    priority: 30
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("clinical_columns"),
        terms=CLINICAL_TERMS,
        optional=OPTIONAL_CLINICAL_TERMS,
        scans=STUDY.scans,
    script:
        "../scripts/read_clinical.py"


# A separate rule, so that adding a second mask does not invalidate the training.
rule check_second_masks:
    input:
        list_scan_files(SECOND_MASKS),
    output:
        "results/work/second_checks.json",
    log:
        "results/logs/check_second_masks.log",
    priority: 20
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5, seconds_per_scan=0.5),
    params:
        settings=declare_settings("preprocess.spacing_mm"),
        scans=SECOND_MASKS,
    script:
        "../scripts/check_second_masks.py"


rule accept_second_masks:
    input:
        "results/work/second_checks.json",
    output:
        "results/work/accepted_second_masks.json",
    log:
        "results/logs/accept_second_masks.log",
    priority: 30
    retries: 0
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("on_invalid"),
        after=COHORT_SUMMARY_FILES,
    script:
        "../scripts/accept_second_masks.py"


rule summarise_cohort:
    input:
        checks=CHECKS_FILE,
        second="results/work/second_checks.json",
        table=CLINICAL_TABLE,
        grades=list(map(str, STUDY.grades)),
    output:
        summary="results/cohort_summary.txt",
        unused="results/tables/unused.tsv",
    log:
        "results/logs/summarise_cohort.log",
    priority: 30
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("clinical_columns", "tumour"),
        terms=CLINICAL_TERMS,
        optional=OPTIONAL_CLINICAL_TERMS,
        scans=STUDY.scans,
        skipped_inputs=[list(entry) for entry in STUDY.skipped_inputs],
    script:
        "../scripts/summarise_cohort.py"


rule preprocess_scan:
    input:
        check="results/work/checks/{subject}.json",
        files=lambda wildcards: list_scan_files([SCANS_WITH_IMAGES[wildcards.subject]]),
    output:
        volume="results/work/volumes/{subject}.npz",
        flags="results/work/volumes/flags/{subject}.json",
    log:
        "results/logs/preprocess_scan/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 2, grouped=True),
    params:
        settings=declare_settings("preprocess"),
        scan=lambda wildcards: SCANS_WITH_IMAGES[wildcards.subject],
    script:
        "../scripts/preprocess_scan.py"
