from gliomorph.pipeline.runtime.job_context import run_job
from gliomorph.figures.render import render_figure

with run_job(snakemake) as job:
    *image_paths, caption_path = job.output
    params, inputs = job.params, dict(job.input.items())
    caption_lines = [params.title, params.caption]
    render_figure(
        params.module,
        inputs,
        image_paths,
        job.settings,
        params.watermark,
        caption_lines,
        caption_path,
    )
