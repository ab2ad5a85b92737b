from gliomorph.pipeline.runtime.job_context import log, run_job
from gliomorph.core.files import read_json
from gliomorph.exports.images import write_image, write_placeholders
from gliomorph.growth.scans import GrowthScan, compute_density_map, parse_model

with run_job(snakemake) as job:
    mask_scan, has_cavity_in_necrosis = job.params.source
    record = read_json(job.input.fit)
    if model := parse_model(record):
        scan = GrowthScan.from_scan(mask_scan, has_cavity_in_necrosis, job.settings)
        density = compute_density_map(model, scan.build_tumour())
        write_image(job.output[0], density, scan.labels.affine, "modelled cell density, 0 to 1")
    else:
        log.warning("The cell density of %s is empty: %s.", record["subject"], record["note"])
        write_placeholders(job.output, "no growth model: see growth_model.tsv")
