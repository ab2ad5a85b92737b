from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.files import read_json
from gliomorph.core.tables import write_table
from gliomorph.imaging.intensity_features import INTENSITY_COLUMNS, measure_intensities
from gliomorph.imaging.volume import Volume

with run_job(snakemake) as job:
    valid_subjects = set(read_json(job.input.accepted))
    rows = [
        {"subject": subject} | measure_intensities(Volume.from_file(path))
        for subject, path in zip(job.params.subjects, job.input.volumes, strict=True)
        if subject in valid_subjects
    ]
    write_table(job.output[0], rows, ["subject", *INTENSITY_COLUMNS])
