# Per-subject files for external viewers. They are not part of `all`.

from gliomorph.cohort.scan import CHANNELS

MASK_SCAN_BY_STEM = {scan.stem: scan for scan in ALIGNED_MASK_SCANS}
NATIVE_MASK_SCAN_BY_STEM = {scan.stem: scan for scan in MASK_SCANS if scan.stem in RAW_SCANS}
ACCEPTED_COHORT = ["results/work/accepted.json"]


rule export_scan:
    input:
        check="results/work/checks/{subject}.json",
        volume="results/work/volumes/{subject}.npz",
        files=lambda wildcards: list_scan_files([SCANS_WITH_IMAGES[wildcards.subject]]),
    output:
        channels=list_export_paths(*(f"preprocessed_{channel}.nii.gz" for channel in CHANNELS)),
        tissues="results/exports/{subject}/tissues.nii.gz",
        frames=list_export_paths("frames.nii.gz", "frames_paper.nii.gz"),
    log:
        "results/logs/export_scan/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 1, grouped=True),
    params:
        settings=declare_settings("seed", "tumour", "trajectories", "steady", *SPECK_KEYS),
        scan=lambda wildcards: SCANS_WITH_IMAGES[wildcards.subject],
        after=ACCEPTED_COHORT,
    script:
        "../scripts/export_scan.py"


rule export_surface:
    input:
        lambda wildcards: list_scan_files([MASK_SCAN_BY_STEM[wildcards.subject]]),
    output:
        "results/exports/{subject}/surface.stl",
    log:
        "results/logs/export_surface/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 1, grouped=True),
    params:
        settings=declare_settings("tumour.region"),
        scan=lambda wildcards: MASK_SCAN_BY_STEM[wildcards.subject],
        after=ACCEPTED_COHORT,
    script:
        "../scripts/export_surface.py"


rule export_reconstruction:
    input:
        check="results/work/checks/{subject}.json",
        volume="results/work/volumes/{subject}.npz",
        grid="results/exports/{subject}/tissues.nii.gz",
        weights=get_weights_path(),
    output:
        list_export_paths(*(f"reconstruction_{channel}.nii.gz" for channel in CHANNELS)),
    log:
        "results/logs/export_reconstruction/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2500, 1, grouped=True),
    script:
        "../scripts/export_reconstruction.py"


rule export_movie:
    input:
        check="results/work/checks/{subject}.json",
        volume="results/work/volumes/{subject}.npz",
        weights=get_weights_path(),
        ensemble=get_ensemble_path(),
    output:
        "results/exports/{subject}/twin.gif",
    log:
        "results/logs/export_movie/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2000, 1, grouped=True),
    params:
        settings=declare_settings("steady", *SPECK_KEYS, *ENCODING_KEYS),
        watermark=STUDY.watermark,
    script:
        "../scripts/export_movie.py"


ATLAS_SPACE_IMAGES = [
    *rules.export_scan.output,
    *(rules.export_reconstruction.output if ENCODED_STEMS else []),
]


rule export_native_space:
    input:
        check="results/work/checks/{subject}.json",
        geometry=PREPARED_OUTPUTS["arrays"],
        images=ATLAS_SPACE_IMAGES,
        files=lambda wildcards: list_scan_files([SCANS_WITH_IMAGES[wildcards.subject]]),
    output:
        images=list_export_paths(*(f"native/{Path(path).name}" for path in ATLAS_SPACE_IMAGES)),
        brain="results/exports/{subject}/native/brain.nii.gz",
        mask="results/exports/{subject}/native/mask.nii.gz",
    log:
        "results/logs/export_native_space/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 1, grouped=True),
    params:
        scan=lambda wildcards: SCANS_WITH_IMAGES[wildcards.subject],
    script:
        "../scripts/export_native_space.py"


rule export_native_surface:
    input:
        geometry=PREPARED_OUTPUTS["arrays"],
        files=lambda wildcards: list_scan_files([NATIVE_MASK_SCAN_BY_STEM[wildcards.subject]]),
    output:
        "results/exports/{subject}/native/surface.stl",
    log:
        "results/logs/export_native_surface/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 1, grouped=True),
    params:
        settings=declare_settings("tumour.region"),
        scan=lambda wildcards: NATIVE_MASK_SCAN_BY_STEM[wildcards.subject],
        is_automatic=lambda wildcards: wildcards.subject in UNSEGMENTED_SCANS,
        after=ACCEPTED_COHORT,
    script:
        "../scripts/export_native_surface.py"


EXPORTS = [
    *CHANGE_MAPS,
    *expand(rules.export_native_space.output, subject=RAW_SCANS),
    *expand(rules.export_native_surface.output, subject=NATIVE_MASK_SCAN_BY_STEM),
    *expand(rules.export_surface.output, subject=MASK_SCAN_BY_STEM),
    *expand(rules.export_scan.output, subject=SCANS_WITH_IMAGES),
    *expand(rules.export_reconstruction.output, subject=SCANS_WITH_IMAGES if ENCODED_STEMS else []),
    *expand(rules.export_movie.output, subject=ENCODED_STEMS),
]


rule exports:
    input:
        lambda wildcards: EXPORTS
        or exit_with_error("A visit table has no scans or masks to export."),
