from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.redaction import redact_error
from gliomorph.core.errors import InputError
from gliomorph.core.tables import write_table
from gliomorph.imaging.location import LOCATION_COLUMNS, measure_location

with run_job(snakemake) as job:
    rows = []
    for scan in job.params.scans:
        try:
            loaded_scan = read_scan(scan)
        except InputError as error:
            rows.append({"subject": scan.subject, "note": redact_error(error, scan)})
            continue
        assert loaded_scan.tissue is not None
        location = measure_location(loaded_scan.tissue, loaded_scan.affine)
        rows.append({"subject": scan.subject} | location)
    write_table(job.output[0], rows, ["subject", *LOCATION_COLUMNS, "note"])
