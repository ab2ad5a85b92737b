from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_arrays, write_arrays
from gliomorph.core.tables import read_table, read_tables, write_table

with run_job(snakemake) as job:
    visits = read_table(job.input.visits)[["patient", "visit", "day", "subject"]]
    visits = visits.sort_values(["patient", "visit"])
    for name in ("alignments", "lesions"):
        write_table(job.output[name], visits.merge(read_tables(job.input[name]), on="subject"))
    write_table(job.output.changes, read_tables(job.input.changes))
    slices = {key: array for path in job.input.slices for key, array in read_arrays(path).items()}
    write_arrays(job.output.slices, slices)
