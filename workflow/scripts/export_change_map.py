from gliomorph.pipeline.runtime.job_context import log, run_job
from gliomorph.exports.images import write_image, write_placeholders
from gliomorph.growth.spatial_change import read_change_map

with run_job(snakemake) as job:
    stem = job.wildcards.subject
    if change_map := read_change_map(job.input[0], stem):
        description = "1 retained, 2 gained, 3 lost, 4 new lesion"
        write_image(job.output[0], change_map.values, change_map.affine, description)
    else:
        log.warning("%s has no change map: see visit_alignment.tsv and cohort.tsv.", stem)
        write_placeholders(job.output, "no change map: see visit_alignment.tsv and cohort.tsv")
