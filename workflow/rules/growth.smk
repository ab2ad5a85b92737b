# The Fisher–KPP growth model: fits, repeatability, later visits and the generator `growth`.

from dataclasses import replace
from hashlib import sha256

from gliomorph.cohort.discovery.layouts import has_cavity_in_necrosis

NO_IMAGES_MESSAGE = "This target needs scans with four channels and a mask."
GROWTH_SCANS = {
    scan.stem: scan
    for scan in ALIGNED_SCANS
    if scan.has_mask and scan.patient in (SETTINGS.growth.patients or [scan.patient])
}
GROWTH_PATIENTS = {scan.patient for scan in GROWTH_SCANS.values()}
unknown_patients = sorted(set(SETTINGS.growth.patients) - GROWTH_PATIENTS)
# A demo with fewer synthetic subjects lacks some of those that its preset names.
if unknown_patients and STUDY.source:
    exit_with_error(
        f"`growth.patients` names {', '.join(unknown_patients[:8])}, but no mask has that patient "
        "ID. Put an ID such as '001' in quotes."
    )
HAS_GROWTH_VISITS = len(GROWTH_PATIENTS) < len(GROWTH_SCANS)
GROWTH_FITS = [f"results/work/growth/fits/{stem}.json" for stem in GROWTH_SCANS]
GROWTH_KEYS = ("growth.anatomy", "shape.speck_volume_ml", "shape.speck_gap_mm")
GROWTH_TABLES = list_tables(
    *("growth_model", "growth_summary", "growth_repeatability"),
    *(("growth_intervals", "growth_outlines") if HAS_GROWTH_VISITS else ()),
)
# What `subjects.tsv` and the pages include. Without a request, they cost no fit.
USES_GROWTH = bool(GROWTH_SCANS) and (SETTINGS.growth.enabled or "infiltration_length_mm" in TERMS)


rule growth_model:
    input:
        lambda wildcards: (
            GROWTH_TABLES if GROWTH_SCANS else exit_with_error("The growth model needs masks.")
        ),


rule cell_density:
    input:
        require_masks(expand(list_export_paths("cell_density.nii.gz"), subject=GROWTH_SCANS)),


rule growth_generator:
    input:
        require_capability("dynamics", NO_IMAGES_MESSAGE, list_tables("growth_generator")),


rule fit_growth_model:
    input:
        list_growth_masks,
    output:
        "results/work/growth/fits/{subject}.json",
    log:
        "results/logs/fit_growth_model/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 1, grouped=True),
    params:
        settings=declare_settings(*GROWTH_KEYS),
        source=lambda wildcards: get_growth_source(wildcards.subject),
    script:
        "../scripts/fit_growth_model.py"


rule repeat_growth_fit:
    input:
        fit=rules.fit_growth_model.output[0],
        masks=list_repeat_masks,
    output:
        "results/work/growth/repeats/{subject}.json",
    log:
        "results/logs/repeat_growth_fit/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 2, grouped=True),
    params:
        settings=declare_settings("seed", *GROWTH_KEYS),
        source=lambda wildcards: get_growth_source(wildcards.subject, with_second_mask=True),
    script:
        "../scripts/repeat_growth_fit.py"


rule tabulate_growth_models:
    input:
        accepted="results/work/accepted.json",
        fits=GROWTH_FITS,
    output:
        "results/tables/growth_model.tsv",
    log:
        "results/logs/tabulate_growth_models.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/tabulate_growth_models.py"


rule summarise_growth_models:
    input:
        models="results/tables/growth_model.tsv",
        visits="results/work/clinical.tsv",
        repeats=list_growth_repeats,
    output:
        summary="results/tables/growth_summary.tsv",
        repeatability="results/tables/growth_repeatability.tsv",
    log:
        "results/logs/summarise_growth_models.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/summarise_growth_models.py"


if HAS_GROWTH_VISITS:

    rule compare_growth_visits:
        input:
            fits=GROWTH_FITS,
            masks=list_scan_files([scan.select_mask() for scan in GROWTH_SCANS.values()]),
            alignments="results/tables/visit_alignment.tsv",
            regions="results/regions.tsv",
            visits="results/work/clinical.tsv",
            sheet=str(STUDY.source) if STUDY.source and STUDY.source.is_file() else [],
        output:
            intervals="results/tables/growth_intervals.tsv",
            outlines="results/tables/growth_outlines.tsv",
        log:
            "results/logs/compare_growth_visits.log",
        conda:
            CPU_ENV
        resources:
            **build_resources(2000, 5, seconds_per_scan=5),
        params:
            settings=declare_settings("follow_up", "tumour.region", *GROWTH_KEYS),
            raw_subjects=[scan.subject for scan in RAW_SCANS.values()],
            sources_by_subject={s.subject: get_growth_source(s.stem) for s in GROWTH_SCANS.values()},
        script:
            "../scripts/compare_growth_visits.py"


rule export_cell_density:
    input:
        fit=rules.fit_growth_model.output[0],
        masks=list_growth_masks,
    output:
        list_export_paths("cell_density.nii.gz"),
    log:
        "results/logs/export_cell_density/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 1, grouped=True),
    params:
        settings=declare_settings(*GROWTH_KEYS),
        source=lambda wildcards: get_growth_source(wildcards.subject),
        after=["results/work/accepted.json"],
    script:
        "../scripts/export_cell_density.py"


rule encode_growth:
    input:
        check="results/work/checks/{subject}.json",
        volume="results/work/volumes/{subject}.npz",
        weights=get_weights_path(),
        fit=rules.fit_growth_model.output[0],
        masks=list_growth_masks,
    output:
        "results/latents/growth/{subject}.npz",
    log:
        "results/logs/encode_growth/{subject}.log",
    conda:
        GPU_ENV
    resources:
        **build_resources(2500, 2, gpu=True, grouped=True),
    params:
        settings=declare_settings("growth.anatomy", *STEADY_KEYS),
        source=lambda wildcards: get_growth_source(wildcards.subject),
        copies=variants.count_mirrored_copies(len(ENCODED_STEMS), SETTINGS),
        device=SETTINGS.device,
    script:
        "../scripts/encode_growth.py"


rule assess_growth_generator:
    input:
        latents=[f"results/latents/growth/{s}.npz" for s in ENCODED_STEMS if s in GROWTH_SCANS],
    output:
        scans="results/tables/growth_generator_subjects.tsv",
        summary="results/tables/growth_generator.tsv",
    log:
        "results/logs/assess_growth_generator.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 20, seconds_per_scan=2),
    params:
        settings=select_settings(FITS["holdout"].settings, "ode", *LYAPUNOV_KEYS),
        patients=PATIENT_BY_FITTED_SUBJECT,
    script:
        "../scripts/assess_growth_generator.py"
