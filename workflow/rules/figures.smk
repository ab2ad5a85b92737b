# A rule for each figure, and the few results that only figures need.

from gliomorph.figures import registry

for figure, entry in registry.FIGURES.items():

    rule:
        name:
            f"draw_{figure}"
        input:
            **get_figure_inputs(entry),
        output:
            report(
                f"results/figures/{figure}.png",
                caption="../report/figure.rst",
                category="The paper's figures" if figure.startswith("fig") else "Beyond the paper",
                labels={"figure": entry.title},
            ),
            [f"results/figures/{figure}.{suffix}" for suffix in registry.FORMATS if suffix != "png"],
            f"results/figures/{figure}.txt",
        log:
            f"results/logs/draw_{figure}.log",
        conda:
            CPU_ENV
        resources:
            **build_resources(1000, 5),
        params:
            settings=declare_display_settings("lyapunov.band", "figures", *entry.config_keys),
            module=entry.module,
            sources=[f"gliomorph/figures/{entry.module}.py"],
            title=entry.title,
            caption=entry.caption,
            watermark=STUDY.watermark,
        script:
            "../scripts/draw_figure.py"


rule reconstruct_example:
    input:
        example="results/work/example.npz",
        volumes=VOLUME_FILES,
        weights=get_weights_path(),
    output:
        "results/work/reconstruction.npz",
    log:
        "results/logs/reconstruct_example.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2500, 5),
    params:
        settings=declare_settings("tumour.region"),
        subjects=SUBJECTS,
    script:
        "../scripts/reconstruct_example.py"


rule score_training:
    input:
        stack=get_stack_path("steady"),
        ensemble=get_ensemble_path(),
    output:
        "results/work/training_errors.tsv",
    log:
        "results/logs/score_training.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2000, 5),
    params:
        settings=declare_settings("ode.time_span"),
    script:
        "../scripts/score_training.py"


rule track_latents:
    input:
        subjects="results/subjects.tsv",
        stack=get_stack_path("steady"),
        paths="results/tables/pca_trajectories.tsv",
        volumes=VOLUME_FILES,
    output:
        "results/tables/tracking.tsv",
    log:
        "results/logs/track_latents.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5, seconds_per_scan=0.1),
    params:
        settings=declare_settings("tumour.region"),
        subjects=SUBJECTS,
    script:
        "../scripts/track_latents.py"
