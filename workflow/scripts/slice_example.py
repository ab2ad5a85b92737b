from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.errors import InputError
from gliomorph.core.files import write_arrays
from gliomorph.core.tables import read_table
from gliomorph.generators.example import extract_example_slices
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    included = read_table(job.input.shape).query("status == 'included'").sort_values("volume_ml")
    if included.empty:
        raise InputError(
            "No scan has both images and a region to analyse: results/cohort.tsv says why."
        )
    subject = included["subject"].iloc[len(included) // 2]
    volume = Volume.from_file(job.input.volumes[job.params.subjects.index(subject)])
    write_arrays(
        job.output[0], extract_example_slices(volume, subject, job.settings) | {"subject": subject}
    )
