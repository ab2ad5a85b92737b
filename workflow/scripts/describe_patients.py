from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.core.tables import read_table, write_table
from gliomorph.statistics.reliability.site_effects import build_site_table, harmonise_sites
from gliomorph.statistics.subjects import select_first_scans
from gliomorph.statistics.survival.patient_characteristics import build_baseline_table
from gliomorph.statistics.survival.patient_flow import build_patient_flow
from gliomorph.statistics.survival.selection_bias import compare_excluded_patients

with run_job(snakemake) as job:
    subjects, statistics = read_table(job.input.subjects), job.settings.statistics
    flow, left_out = build_patient_flow(subjects, job.settings, job.params.clinical)
    write_table(job.output.flow, flow)
    write_table(job.output.left_out, left_out)
    write_table(job.output.selection, compare_excluded_patients(subjects, statistics))
    patients = select_first_scans(subjects)
    write_table(job.output.baseline, build_baseline_table(patients, statistics))
    write_table(
        job.output.sites,
        build_site_table(patients, harmonise_sites(patients, statistics), statistics),
    )
