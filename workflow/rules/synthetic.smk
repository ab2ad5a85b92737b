# The synthetic cohort, generated when `data` is not set.

from gliomorph.cohort.synthetic.file_plan import list_dicom_files, list_extra_masks

PHANTOM_NUMBERS = range(1, SETTINGS.synthetic.subjects + 1)
EXTRA_MASK_PATHS = list_extra_masks(Path("results/synthetic"), SETTINGS.synthetic)


rule make_scan:
    output:
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_t1.nii.gz",
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_t1ce.nii.gz",
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_t2.nii.gz",
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_flair.nii.gz",
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_seg.nii.gz",
    log:
        "results/logs/make_scan/{number}.log",
    wildcard_constraints:
        number=build_alternation(f"{n:03d}" for n in PHANTOM_NUMBERS if has_mask(n)),
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 2, grouped=True),
    params:
        settings=declare_settings("seed", "synthetic.spacing_mm"),
    script:
        "../scripts/make_scan.py"


use rule make_scan as make_scan_without_mask with:
    output:
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_t1.nii.gz",
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_t1ce.nii.gz",
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_t2.nii.gz",
        "results/synthetic/Synthetic_{number}/Synthetic_{number}_flair.nii.gz",
    wildcard_constraints:
        number=build_alternation(f"{n:03d}" for n in PHANTOM_NUMBERS if not has_mask(n)),


rule make_dicom_scan:
    output:
        **list_dicom_files(Path("results/synthetic"), "{number}"),
    log:
        "results/logs/make_dicom_scan/{number}.log",
    wildcard_constraints:
        number=r"\d+",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 2, grouped=True),
    params:
        settings=declare_settings("seed", "synthetic.spacing_mm"),
    script:
        "../scripts/make_dicom_scan.py"


rule make_further_masks:
    output:
        [path for paths in EXTRA_MASK_PATHS.values() for path in paths.values()],
    log:
        "results/logs/make_further_masks.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 5, seconds_per_scan=1),
    params:
        settings=declare_settings("seed", "synthetic.spacing_mm"),
        paths=EXTRA_MASK_PATHS,
    script:
        "../scripts/make_further_masks.py"


rule make_survival_table:
    output:
        "results/synthetic/survival_info.csv",
    log:
        "results/logs/make_survival_table.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("seed", "synthetic.subjects", "synthetic.mask_only"),
    script:
        "../scripts/make_survival_table.py"
