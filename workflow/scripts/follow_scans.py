from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.volume_table import read_surgery_by_subject
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.follow_up.analysis import tabulate_visits
from gliomorph.statistics.follow_up.spatial_columns import join_spatial_changes
from gliomorph.statistics.follow_up.visit_changes import build_visit_table

with run_job(snakemake) as job:
    operated = read_surgery_by_subject(Path(job.input.sheet)) if job.input.sheet else {}
    regions, subjects = read_table(job.input.regions), read_table(job.input.subjects)
    visits = build_visit_table(regions, subjects, operated, job.settings)
    alignments, changes = read_table(job.input.alignments), read_table(job.input.changes)
    visits = join_spatial_changes(visits, alignments, changes)
    for name, table in tabulate_visits(visits, job.settings)._asdict().items():
        write_table(job.output[name], table)
