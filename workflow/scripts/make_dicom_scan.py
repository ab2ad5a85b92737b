from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.synthetic.dicom_phantoms import write_dicom_phantom

with run_job(snakemake) as job:
    paths, settings = dict(job.output.items()), job.settings
    write_dicom_phantom(
        int(job.wildcards.number), paths, settings.synthetic.spacing_mm, settings.seed
    )
