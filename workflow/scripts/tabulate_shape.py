from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays, write_arrays
from gliomorph.core.tables import read_table, read_tables, write_table
from gliomorph.statistics.regions import (
    build_region_table,
    build_shape_table,
    select_measured_subjects,
)

with run_job(snakemake) as job:
    cohort = read_table(job.input.cohort)
    regions = build_region_table(cohort, read_tables(job.input.regions), job.settings)
    write_table(job.output.regions, regions)
    write_table(job.output.shape, build_shape_table(regions, cohort, job.settings.tumour.region))
    write_table(job.output.counts, select_measured_subjects(read_tables(job.input.counts), cohort))
    write_table(
        job.output.repeats, select_measured_subjects(read_tables(job.input.repeats), cohort)
    )
    slices = {k: v for path in job.input.silhouettes for k, v in read_arrays(path).items()}
    write_arrays(job.output.silhouettes, slices)
