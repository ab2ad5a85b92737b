# Measures of the masks. None of them needs images or torch.

from dataclasses import replace

from gliomorph.shape.batch_partition import partition_scans

# Under a saved model each scan is its own batch, so that adding a scan reruns no other.
UNBATCHED_STEMS = set(SEGMENTED_STEMS) if MODEL else set()
SCANS_WITH_SECOND_MASKS = [
    replace(scan.select_mask(), mask_2=scan.mask_2) for scan in STUDY.scans if scan.has_mask
]
MASK_BATCHES = {
    scan.stem: [scan] for scan in SCANS_WITH_SECOND_MASKS if scan.stem in UNBATCHED_STEMS
}
if len(UNBATCHED_STEMS) < len(SCANS_WITH_SECOND_MASKS) or not UNBATCHED_STEMS:
    MASK_BATCHES |= partition_scans(
        [scan for scan in SCANS_WITH_SECOND_MASKS if scan.stem not in UNBATCHED_STEMS]
    )
BOX_KEYS = ("seed", "tumour", "shape.box_sizes", *SPECK_KEYS)
TWIN_KEYS = ("trajectories.frames", "lyapunov.window", "lyapunov.twins", "lyapunov.twin_spacing_mm")


rule measure_shapes:
    input:
        list_batch_masks,
    output:
        regions="results/work/shape/{batch}/regions.tsv",
        repeats="results/work/shape/{batch}/repeats.tsv",
        counts="results/work/shape/{batch}/counts.tsv",
        silhouettes="results/work/shape/{batch}/silhouettes.npz",
    log:
        "results/logs/measure_shapes/{batch}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 10),
    params:
        settings=declare_settings("seed", "preprocess.spacing_mm", "tumour", "shape", *TWIN_KEYS),
        scans=lambda wildcards: MASK_BATCHES[wildcards.batch],
    script:
        "../scripts/measure_shapes.py"


rule tabulate_shape:
    input:
        cohort="results/cohort.tsv",
        accepted="results/work/accepted.json",
        regions=expand(rules.measure_shapes.output.regions, batch=MASK_BATCHES),
        repeats=expand(rules.measure_shapes.output.repeats, batch=MASK_BATCHES),
        counts=expand(rules.measure_shapes.output.counts, batch=MASK_BATCHES),
        silhouettes=expand(rules.measure_shapes.output.silhouettes, batch=MASK_BATCHES),
    output:
        shape="results/shape.tsv",
        regions="results/regions.tsv",
        repeats="results/tables/repeats.tsv",
        counts="results/tables/box_counts.tsv",
        silhouettes="results/work/silhouettes.npz",
    log:
        "results/logs/tabulate_shape.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("tumour.region", "lyapunov.band"),
    script:
        "../scripts/tabulate_shape.py"


rule assess_repeatability:
    input:
        shape="results/shape.tsv",
        repeats="results/tables/repeats.tsv",
    output:
        repeatability="results/tables/repeatability.tsv",
        uncertainty="results/tables/uncertainty.tsv",
    log:
        "results/logs/assess_repeatability.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        patients={
            scan.subject: scan.patient
            for scan in sorted(STUDY.scans, key=lambda scan: (scan.visit, scan.subject))
        },
    script:
        "../scripts/assess_repeatability.py"


rule measure_ball:
    output:
        "results/tables/ball_curve.tsv",
    log:
        "results/logs/measure_ball.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("preprocess.spacing_mm", "shape.box_sizes"),
    script:
        "../scripts/measure_ball.py"


rule measure_noise:
    input:
        list_scan_files(MASK_SCANS),
    output:
        "results/work/noisy_dimensions.tsv",
    log:
        "results/logs/measure_noise.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5, seconds_per_scan=0.5),
    params:
        settings=declare_settings("generators.noise_percent", *BOX_KEYS),
        scans=MASK_SCANS,
    script:
        "../scripts/measure_noise.py"


rule vary_box_grid:
    input:
        list_scan_files(MASK_SCANS),
    output:
        "results/tables/sensitivity_df.tsv",
    log:
        "results/logs/vary_box_grid.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5, seconds_per_scan=1),
    params:
        settings=declare_settings(*BOX_KEYS),
        scans=MASK_SCANS,
    script:
        "../scripts/vary_box_grid.py"
