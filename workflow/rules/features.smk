# Predictors besides shape: location, intensity and the user's own table.

LOCATION_TABLE = "results/tables/location.tsv"
# Group of predictors -> its table.
FEATURE_TABLES = {
    **({"location": LOCATION_TABLE} if MASK_SCANS else {}),
    **({"intensity": "results/tables/intensity.tsv"} if SEGMENTED_STEMS else {}),
    **({"table": "results/tables/features.tsv"} if SETTINGS.features else {}),
}


rule locate_tumours:
    input:
        list_scan_files(ALIGNED_MASK_SCANS),
    output:
        LOCATION_TABLE,
    log:
        "results/logs/locate_tumours.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5, seconds_per_scan=1),
    params:
        scans=ALIGNED_MASK_SCANS,
        sources=[f"gliomorph/imaging/atlas_data/{name}.nii.gz" for name in ("lobes", "ventricles")],
    script:
        "../scripts/locate_tumours.py"


rule measure_intensities:
    input:
        accepted="results/work/accepted.json",
        volumes=VOLUME_FILES,
    output:
        "results/tables/intensity.tsv",
    log:
        "results/logs/measure_intensities.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5, seconds_per_scan=0.5),
    params:
        subjects=SUBJECTS,
    script:
        "../scripts/measure_intensities.py"


if SETTINGS.features:
    if not (FEATURES_PATH := Path(SETTINGS.features).expanduser().resolve()).is_file():
        exit_with_error(f"`features` names {FEATURES_PATH}, which is not a file.")

    rule read_features:
        input:
            str(FEATURES_PATH),
        output:
            features=FEATURE_TABLES["table"],
            unused="results/tables/features_unused.tsv",
        log:
            "results/logs/read_features.log",
        retries: 0
        conda:
            CPU_ENV
        resources:
            **build_resources(2000, 10),
        params:
            scans=STUDY.scans,
            outcome_headers=list_outcome_headers(),
        script:
            "../scripts/read_features.py"
