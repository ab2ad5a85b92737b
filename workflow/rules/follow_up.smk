# Follow-up: volume change, response classes and forecasts.


include: "lesions.smk"


FOLLOW_UP_TABLES = {
    name: f"results/tables/{name}.tsv"
    for name in ("follow_up", "forecast", "forecast_held_out", "follow_up_summary")
}
NO_VISITS_MESSAGE = "No patient has several visits. Give `patient` and `day` in a sample sheet, or a visit table of volumes."


rule follow_up:
    input:
        require_capability(
            "follow_up",
            NO_VISITS_MESSAGE,
            [*FOLLOW_UP_TABLES.values(), *list_figures("follow_up")],
        ),
        list_tables("lesions", "visit_alignment", requires="visits"),


if "volume_table" in CAPABILITIES:

    rule follow_volumes:
        input:
            table=str(STUDY.source),
        output:
            **FOLLOW_UP_TABLES,
            findings="results/findings.txt",  # Such a study has no report.
        log:
            "results/logs/follow_volumes.log",
        retries: 0
        conda:
            CPU_ENV
        resources:
            **build_resources(1500, 10),
        params:
            settings=declare_settings("seed", "follow_up"),
        script:
            "../scripts/follow_volumes.py"

else:

    rule follow_scans:
        input:
            regions="results/regions.tsv",
            subjects="results/subjects.tsv",
            alignments="results/tables/visit_alignment.tsv",
            changes="results/work/spatial_changes.tsv",
            sheet=str(STUDY.source) if STUDY.source and STUDY.source.is_file() else [],
        output:
            **FOLLOW_UP_TABLES,
        log:
            "results/logs/follow_scans.log",
        conda:
            CPU_ENV
        resources:
            **build_resources(1500, 10),
        params:
            settings=declare_settings("seed", "follow_up", "tumour.region"),
        script:
            "../scripts/follow_scans.py"
