"""The only package that imports Snakemake. `internals` lists what it relies on, and why."""
