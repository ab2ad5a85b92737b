from pathlib import Path

import pandas as pd

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.volume_table import read_surgery_by_subject
from gliomorph.core.files import read_json
from gliomorph.core.tables import read_table, write_table
from gliomorph.growth.intervals import INTERVAL_COLUMNS, align_raw_visits, assess_interval
from gliomorph.statistics.follow_up.visit_changes import build_visit_table
from gliomorph.statistics.growth import list_intervals, summarise_outlines

with run_job(snakemake) as job:
    operated = read_surgery_by_subject(Path(job.input.sheet)) if job.input.sheet else {}
    regions, subjects = read_table(job.input.regions), read_table(job.input.visits)
    visits = build_visit_table(regions, subjects, operated, job.settings)
    records = {record["subject"]: record for record in map(read_json, job.input.fits)}
    intervals = list_intervals(visits, read_table(job.input.alignments), job.settings.follow_up)
    rows = [
        interval
        | assess_interval(
            align_raw_visits(interval, job.params.raw_subjects),
            records,
            job.params.sources_by_subject,
            job.settings,
        )
        for interval in intervals
        if interval["subject"] in records
    ]
    table = pd.DataFrame(rows, columns=INTERVAL_COLUMNS)
    write_table(job.output.intervals, table)
    write_table(job.output.outlines, summarise_outlines(table))
