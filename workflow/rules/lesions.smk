# Change in space: the alignment of each patient's visits, lesion tracking and change maps.

from gliomorph.cohort.scan import Scan

VISITS_BY_PATIENT = {}
for visit_scan in sorted(ALIGNED_SCANS, key=lambda scan: (scan.visit, scan.subject)):
    if visit_scan.has_mask:
        VISITS_BY_PATIENT.setdefault(visit_scan.patient, []).append(visit_scan.strip_metadata())
FOLLOWED_PATIENTS = [Scan(p, p, {}) for p, scans in VISITS_BY_PATIENT.items() if len(scans) > 1]
PATIENT_BATCHES = {
    batch: [VISITS_BY_PATIENT[patient.subject] for patient in patients]
    for batch, patients in partition_scans(FOLLOWED_PATIENTS).items()
}
BATCH_BY_LATER_STEM = {
    scan.stem: batch
    for batch, patients in PATIENT_BATCHES.items()
    for scans in patients
    for scan in scans[1:]
}


rule track_lesions:
    input:
        files=lambda wildcards: list_scan_files(sum(PATIENT_BATCHES[wildcards.batch], [])),
        checks=lambda wildcards: [
            f"results/work/checks/{scan.stem}.json"
            for scan in sum(PATIENT_BATCHES[wildcards.batch], [])
            if scan.has_images
        ],
    output:
        alignments="results/work/lesions/{batch}/alignments.tsv",
        changes="results/work/lesions/{batch}/changes.tsv",
        lesions="results/work/lesions/{batch}/lesions.tsv",
        slices="results/work/lesions/{batch}/slices.npz",
        change_maps="results/work/lesions/{batch}/change_maps.npz",
    log:
        "results/logs/track_lesions/{batch}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(3000, 60),
    params:
        settings=declare_settings(
            "follow_up.region",
            "follow_up.alignment",
            "follow_up.measurable_ml",
            "tumour.min_volume_ml",
            "preprocess.spacing_mm",
        ),
        patients=lambda wildcards: PATIENT_BATCHES[wildcards.batch],
    script:
        "../scripts/track_lesions.py"


rule tabulate_lesions:
    input:
        accepted="results/work/accepted.json",
        visits="results/work/clinical.tsv",
        alignments=expand(rules.track_lesions.output.alignments, batch=PATIENT_BATCHES),
        changes=expand(rules.track_lesions.output.changes, batch=PATIENT_BATCHES),
        lesions=expand(rules.track_lesions.output.lesions, batch=PATIENT_BATCHES),
        slices=expand(rules.track_lesions.output.slices, batch=PATIENT_BATCHES),
    output:
        alignments="results/tables/visit_alignment.tsv",
        lesions="results/tables/lesions.tsv",
        changes="results/work/spatial_changes.tsv",
        slices="results/work/change_maps.npz",
    log:
        "results/logs/tabulate_lesions.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/tabulate_lesions.py"


rule export_change_map:
    input:
        lambda wildcards: expand(
            rules.track_lesions.output.change_maps, batch=BATCH_BY_LATER_STEM[wildcards.subject]
        ),
    output:
        "results/exports/{subject}/change_map.nii.gz",
    log:
        "results/logs/export_change_map/{subject}.log",
    wildcard_constraints:
        subject=build_alternation(BATCH_BY_LATER_STEM),
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 1, grouped=True),
    params:
        after=["results/work/accepted.json"],
    script:
        "../scripts/export_change_map.py"


CHANGE_MAPS = expand(rules.export_change_map.output, subject=BATCH_BY_LATER_STEM)


rule change_maps:
    input:
        lambda wildcards: CHANGE_MAPS or exit_with_error("No patient has masks of several visits."),
