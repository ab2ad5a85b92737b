from pathlib import Path

from gliomorph.pipeline.runtime.job_context import log, run_job
from gliomorph.cohort.feature_table import join_feature_rows, read_feature_table
from gliomorph.core.skipped_inputs import SkippedInput
from gliomorph.core.tables import write_table

with run_job(snakemake) as job:
    skipped_inputs: list[SkippedInput] = []
    rows = read_feature_table(Path(job.input[0]), job.params.outcome_headers, skipped_inputs)
    write_table(job.output.features, join_feature_rows(job.params.scans, rows, skipped_inputs))
    entries = [entry._asdict() for entry in skipped_inputs]
    write_table(job.output.unused, entries, [*SkippedInput._fields])
    if entries:
        log.warning("tables/features_unused.tsv lists %d unused or unmatched items.", len(entries))
