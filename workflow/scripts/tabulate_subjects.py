from pathlib import Path

from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.check_result import read_checks
from gliomorph.core.files import read_json
from gliomorph.core.flags import append_flags, parse_json_flags
from gliomorph.core.measures import INFILTRATION_LENGTH
from gliomorph.core.saved_model import open_model
from gliomorph.core.tables import read_table, read_tables, write_table
from gliomorph.statistics import subjects
from gliomorph.statistics.reference_cohort import add_reference_columns, build_reference_table

with run_job(snakemake) as job:
    steady, paper, flags = (job.input.get(name, []) for name in ("steady", "paper", "flags"))
    flags = {s: parse_json_flags(pairs) for path in flags for s, pairs in read_json(path).items()}
    shape = read_table(job.input.shape)
    shape = append_flags(shape, [flags.get(subject, []) for subject in shape["subject"]])
    shape = subjects.add_regional_columns(shape, read_table(job.input.regions), job.params.terms)
    for path in job.input.get("growth", []):
        lengths = read_table(path)[["subject", INFILTRATION_LENGTH.name]]
        shape = shape.merge(lengths, how="left", on="subject")
    fit = read_tables(steady)
    scores = subjects.join_exponents(fit, read_tables(paper))
    table = subjects.join_subjects(shape, scores, read_table(job.input.clinical), job.settings)
    model = open_model(Path(job.input.model[0]).parent) if job.input.model else None
    if model:
        table = add_reference_columns(
            table, read_checks(job.input.checks), model, job.settings.statistics
        )
    tables = {
        "subjects": table,
        "reference": build_reference_table(model),
        "visits": subjects.select_repeated_scans(table),
        "spectrum": fit.filter(regex="^(subject|exponent_|growth_|mean_divergence)"),
    }
    for name, path in job.output.items():
        write_table(path, tables[name])
