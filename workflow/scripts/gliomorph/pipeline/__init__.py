"""Workflow infrastructure: planning, result caching, job execution and the Snakemake adapter."""
