# Registration, brain extraction and segmentation of the scans that need them.

import json

from gliomorph.cohort.scan import CHANNELS
from gliomorph.pipeline.planning.preparation_plan import PREPARED_LABELS

PREPARED_OUTPUTS = {
    **{name: f"results/prepared/{{subject}}/{name}.nii.gz" for name in (*CHANNELS, "brain")},
    **{f"{c}_transform": f"results/prepared/{{subject}}/{c}_to_atlas.tfm" for c in CHANNELS},
    "overlays": "results/prepared/{subject}/overlays.webp",
    "arrays": "results/work/preparation/{subject}.npz",
    "metrics": "results/work/preparation/metrics/{subject}.json",
    "check": "results/work/preparation/checks/{subject}.json",
}
PREPARED_MASK = "results/prepared/{subject}/mask.nii.gz"
SEGMENTATION_CHECK = "results/work/segmentation/{subject}.json"
PREPARATION_TABLES = list_tables("preparation") if RAW_SCANS else []
PREPARATION_ARRAYS = expand(PREPARED_OUTPUTS["arrays"], subject=RAW_SCANS)


rule prepare_scan:
    input:
        lambda wildcards: list_scan_files([RAW_SCANS[wildcards.subject]]),
    output:
        **PREPARED_OUTPUTS,
        mask=PREPARED_MASK,
    log:
        "results/logs/prepare_scan/{subject}.log",
    wildcard_constraints:
        subject=build_alternation(stem for stem, scan in RAW_SCANS.items() if scan.has_mask),
    priority: 20
    conda:
        CPU_ENV
    resources:
        **build_resources(2500, 3, grouped=True),
    params:
        settings=declare_settings("preprocess.spacing_mm"),
        scan=lambda wildcards: RAW_SCANS[wildcards.subject],
        labels=PREPARED_LABELS,
        sources=["gliomorph/imaging/atlas_data/t1.nii.gz"],
    script:
        "../scripts/prepare_scan.py"


use rule prepare_scan as prepare_scan_without_mask with:
    output:
        **PREPARED_OUTPUTS,
    wildcard_constraints:
        subject=build_alternation(stem for stem, scan in RAW_SCANS.items() if not scan.has_mask),


rule segment_scan:
    input:
        files=lambda wildcards: list_scan_files([UNSEGMENTED_SCANS[wildcards.subject]]),
        upstream=list_preparation_checks,
        tool=[
            item
            for item in SETTINGS.segmentation.command
            if os.path.isabs(item) and os.path.isfile(item)
        ],
    output:
        mask=PREPARED_MASK,
        check=SEGMENTATION_CHECK,
    log:
        "results/logs/segment_scan/{subject}.log",
    wildcard_constraints:
        subject=build_alternation(UNSEGMENTED_SCANS),
    priority: 20
    conda:
        CPU_ENV
    resources:
        **(build_resources(16000, 30, gpu=True) | get_exclusive_gpu_resources()),
    params:
        settings=declare_settings("segmentation.command", "segmentation.channels"),
        scan=lambda wildcards: UNSEGMENTED_SCANS[wildcards.subject],
        # A digest keeps only the base name of an absolute path, and two models can share it.
        command=lambda wildcards: json.dumps(SETTINGS.segmentation.command),
    script:
        "../scripts/segment_scan.py"


rule tabulate_preparation:
    input:
        metrics=expand(PREPARED_OUTPUTS["metrics"], subject=RAW_SCANS),
        checks=CHECKS_FILE,
    output:
        "results/tables/preparation.tsv",
    log:
        "results/logs/tabulate_preparation.log",
    priority: 30
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/tabulate_preparation.py"


rule prepare:
    input:
        lambda wildcards: (
            [*PREPARATION_TABLES, *COHORT_FILES]
            if RAW_SCANS or UNSEGMENTED_SCANS
            else exit_with_error(
                "No scan needs preparation. It applies to scans with four sequences, if they are "
                "DICOM or `raw: true` is set, and to scans without a mask if "
                "`segmentation.command` is set."
            )
        ),
