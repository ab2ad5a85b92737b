# Snakemake applies this profile to every run of the workflow.

rerun-incomplete: true
# Snakemake evaluates every ready job each time one ends, which can take longer than the job.
scheduler: greedy
scheduler-subsample: 12
