# Neural ODEs, their exponents and their attractors. They are small, and run on the CPU.

FIT_SECONDS = SETTINGS.ode.members * SETTINGS.ode.epochs / 5000


rule fit_ode:
    input:
        stack=lambda wildcards: get_stack_path(FITS[wildcards.fit].stack),
        reference=lambda wildcards: get_stack_path(FITS[wildcards.fit].encoding),
    output:
        ensemble="results/work/ode/{fit}.safetensors",
        losses="results/tables/training/ode_{fit}.tsv",
    log:
        "results/logs/fit_ode/{fit}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 10, seconds_per_scan=FIT_SECONDS),
    params:
        settings=select_fit_settings,
        generator=lambda wildcards: FITS[wildcards.fit].generator,
        patients=lambda wildcards: (
            PATIENT_BY_FITTED_SUBJECT if FITS[wildcards.fit].holdout else None
        ),
        shuffled=lambda wildcards: FITS[wildcards.fit].shuffled,
    script:
        "../scripts/fit_ode.py"


rule score_fit:
    input:
        stacks=lambda wildcards: [get_stack_path(FITS[wildcards.fit].stack)],
        ensembles=[get_ensemble_path("{fit}")],
    output:
        "results/work/exponents/{fit}.tsv",
    log:
        "results/logs/score_fit/{fit}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 5, seconds_per_scan=0.2),
    params:
        settings=declare_settings(*LYAPUNOV_KEYS),
        paper=lambda wildcards: [FITS[wildcards.fit].encoding == "morph"],
    script:
        "../scripts/score_fit.py"


rule score_subject:
    input:
        stacks=[f"results/latents/{fit}/{{subject}}.npz" for fit in ("steady", "morph")],
        ensembles=[get_ensemble_path("steady"), get_ensemble_path("morph")],
    output:
        [f"results/work/scores/{fit}/{{subject}}.tsv" for fit in ("steady", "morph")],
    log:
        "results/logs/score_subject/{subject}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 1, grouped=True),
    params:
        settings=declare_settings(*LYAPUNOV_KEYS),
        paper=[False, True],
    script:
        "../scripts/score_fit.py"


rule score_controls:
    input:
        stack=lambda wildcards: get_stack_path(FITS[wildcards.fit].stack),
        displaced=lambda wildcards: f"results/work/displaced/{FITS[wildcards.fit].encoding}.npz",
        ensemble=get_ensemble_path("{fit}"),
        shuffled=lambda wildcards: (
            get_ensemble_path(f"{wildcards.fit}_shuffled")
            if wildcards.fit in CORE_GENERATORS
            else []
        ),
    output:
        "results/work/controls/{fit}.tsv",
    log:
        "results/logs/score_controls/{fit}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 5, seconds_per_scan=0.4),
    params:
        settings=declare_settings("ode.time_span", *LYAPUNOV_KEYS),
        paper=lambda wildcards: wildcards.fit == "morph",
    script:
        "../scripts/score_controls.py"


rule score_holdout:
    input:
        stack=get_stack_path("steady"),
        ensemble=get_ensemble_path("holdout"),
    output:
        "results/work/holdout_errors.tsv",
    log:
        "results/logs/score_holdout.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1500, 5),
    params:
        settings=declare_settings("seed", "ode.time_span", "reliability.holdout"),
        patients=PATIENT_BY_FITTED_SUBJECT,
    script:
        "../scripts/score_holdout.py"


rule evaluate_fits:
    input:
        morph=get_stack_path("morph"),
        sdf=get_stack_path("sdf"),
        shuffle=get_stack_path("shuffle"),
        morph_fit=get_ensemble_path("morph"),
        sdf_fit=get_ensemble_path("sdf"),
        holdout=rules.score_holdout.output[0],
    output:
        "results/tables/trajectory_errors.tsv",
    log:
        "results/logs/evaluate_fits.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2000, 5, seconds_per_scan=0.1),
    params:
        settings=declare_settings("seed", "ode.time_span"),
    script:
        "../scripts/evaluate_fits.py"


rule project_trajectories:
    input:
        stack=get_stack_path("steady"),
        ensemble=get_ensemble_path(),
    output:
        trajectories="results/tables/pca_trajectories.tsv",
        variance="results/tables/pca_variance.tsv",
    log:
        "results/logs/project_trajectories.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2000, 5),
    params:
        settings=declare_settings("ode.time_span"),
    script:
        "../scripts/project_trajectories.py"


rule find_attractors:
    input:
        stack=get_stack_path("steady"),
        ensembles=[
            get_ensemble_path("steady" if p == SETTINGS.ode.penalty else p)
            for p in variants.PENALTIES
        ],
    output:
        "results/tables/attractors.tsv",
        "results/tables/basins.tsv",
        "results/tables/flow_field.tsv",
        "results/tables/flow_trajectories.tsv",
    log:
        "results/logs/find_attractors.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(2000, 5, seconds_per_scan=0.5),
    params:
        settings=declare_settings("seed", "attractors", "ode.time_span"),
        penalties=variants.PENALTIES,
    script:
        "../scripts/find_attractors.py"
