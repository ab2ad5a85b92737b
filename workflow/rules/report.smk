# The report, and a page for each patient.

from glob import glob

from gliomorph.cohort.scan import encode_file_stem

PATIENT_PAGES = sorted(
    {f"results/patients/{encode_file_stem(p)}.html" for p in PATIENT_BY_SUBJECT.values()}
)
TEMPLATES = sorted(glob("gliomorph/report/templates/*", root_dir=SCRIPTS))
# The inputs that the builders in `report/analyses.py` read.
SHARED_TABLES = [
    "results/subjects.tsv",
    *list_tables("phase", "reference", "verdicts", "reliability", "repeatability"),
    *list_tables("prediction", "prediction_targets", requires="prediction"),
    *([LOCATION_TABLE] if MASK_SCANS else []),
    *(GROWTH_TABLES if USES_GROWTH else []),
]
REPORT_TABLES = [
    *PREPARATION_TABLES,
    *list_tables("box_counts", "unmatched_ids", "paper_comparison"),
    *list_tables("flow", "left_out", "baseline", "sites", "selection"),
    *list_tables("added_value", "cox", "model_concordance", requires="clinical"),
    *(list_tables("unsaved_models", requires="clinical") if SAVED_MODEL else []),
    *(list_tables("validation", "validation_subjects", requires="clinical") if MODEL else []),
    *list_tables("attractors", "table1", requires="training"),
]
REPORT_ARRAYS = [*PREPARATION_ARRAYS]
PATIENT_TABLES = [
    "results/regions.tsv",
    *list_tables("uncertainty"),
    *list_tables("prediction_subjects", requires="prediction"),
    *list_tables("lesions", requires="visits"),
    *list_tables("follow_up", "forecast", requires="follow_up"),
]
PATIENT_ARRAYS = ["results/work/change_maps.npz"] if "visits" in CAPABILITIES else []
IMAGE_INPUTS = {
    "previews": [f"results/work/previews/{stem}.npz" for stem in ENCODED_STEMS],
    "silhouettes": "results/work/silhouettes.npz" if STUDY.scans else [],
}
STUDY_METADATA = {
    "name": SETTINGS.name or ("Glioma cohort" if STUDY.source else "Synthetic cohort"),
    "watermark": STUDY.watermark,
    "saved_model": bool(MODEL),
    **(MODEL.report_fields if MODEL else {}),
}


rule write_report:
    input:
        **IMAGE_INPUTS,
        tables=[
            *(SHARED_TABLES + REPORT_TABLES if STUDY.scans else []),
            *list_tables("follow_up", "follow_up_summary", requires="follow_up"),
        ],
        arrays=REPORT_ARRAYS,
        figures=list_figures(formats=["png"]),
        captions=list_figures(formats=["txt"]),
        linked=[*PATIENT_PAGES, *list_figures()],
    output:
        page="results/report/index.html",
        # For a table of volumes, `follow_volumes` writes the findings.
        findings="results/report/findings.txt" if STUDY.scans else [],
    log:
        "results/logs/write_report.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2000, 5, seconds_per_scan=0.2),
    params:
        settings=declare_display_settings("statistics", "follow_up", *STORED_SECTIONS),
        metadata=STUDY_METADATA,
        sources=TEMPLATES,
    script:
        "../scripts/write_report.py"


if PATIENT_PAGES:

    # One job writes them all, because a page takes far less time than starting Python.
    rule write_patient_pages:
        input:
            **IMAGE_INPUTS,
            tables=SHARED_TABLES + PATIENT_TABLES,
            arrays=PATIENT_ARRAYS,
        output:
            PATIENT_PAGES,
        log:
            "results/logs/write_patient_pages.log",
        conda:
            CPU_ENV
        resources:
            **build_resources(1000, 5, seconds_per_scan=0.2),
        params:
            settings=declare_display_settings(
                "statistics", "follow_up.region", "tumour", "preprocess.spacing_mm"
            ),
            metadata=STUDY_METADATA,
            sources=TEMPLATES,
        script:
            "../scripts/write_patient_pages.py"
