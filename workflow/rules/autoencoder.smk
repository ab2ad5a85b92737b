# Encoding each subject's frames.


rule encode_morph:
    input:
        check="results/work/checks/{subject}.json",
        volume="results/work/volumes/{subject}.npz",
        weights=get_weights_path(),
    output:
        latents=[f"results/latents/{name}/{{subject}}.npz" for name in CORE_GENERATORS],
        preview="results/work/previews/{subject}.npz",
    log:
        "results/logs/encode_morph/{subject}.log",
    conda:
        GPU_ENV
    resources:
        **build_resources(2000, 1, gpu=True, grouped=True),
    params:
        settings=declare_settings(*STEADY_KEYS),
        copies=MIRROR_COUNT,
        generators=CORE_GENERATORS,
        device=SETTINGS.device,
    script:
        "../scripts/encode_subject.py"


rule encode_further:
    input:
        check="results/work/checks/{subject}.json",
        volume="results/work/volumes/{subject}.npz",
        weights=get_weights_path(),
    output:
        latents=[f"results/latents/{name}/{{subject}}.npz" for name in EXTRA_GENERATORS],
    log:
        "results/logs/encode_further/{subject}.log",
    conda:
        GPU_ENV
    resources:
        **build_resources(2000, 2, gpu=True, grouped=True),
    params:
        settings=declare_settings("generators", *ENCODING_KEYS),
        generators=EXTRA_GENERATORS,
        device=SETTINGS.device,
    script:
        "../scripts/encode_subject.py"


rule encode_variant:
    input:
        check="results/work/checks/{subject}.json",
        volume="results/work/volumes/{subject}.npz",
        weights=lambda wildcards: get_weights_path(ENCODINGS[wildcards.encoding].encoder),
    output:
        latents=["results/work/latents/{encoding}/{subject}.npz"],
    log:
        "results/logs/encode_variant/{encoding}/{subject}.log",
    conda:
        GPU_ENV
    resources:
        **build_resources(2000, 1, gpu=True, grouped=True),
    params:
        settings=lambda wildcards: select_settings(
            ENCODINGS[wildcards.encoding].settings, *STEADY_KEYS
        ),
        copies=MIRROR_COUNT,
        generators=["steady"],
        device=SETTINGS.device,
    script:
        "../scripts/encode_subject.py"


rule stack_latents:
    input:
        latents=list_latent_files,
    output:
        "results/work/stacks/{stack}.npz",
    log:
        "results/logs/stack_latents/{stack}.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    script:
        "../scripts/stack_latents.py"


rule encode_displaced:
    input:
        volumes=VOLUME_FILES,
        stack=get_stack_path("{encoding}"),
        weights=lambda wildcards: get_weights_path(ENCODINGS[wildcards.encoding].encoder),
    output:
        "results/work/displaced/{encoding}.npz",
    log:
        "results/logs/encode_displaced/{encoding}.log",
    conda:
        GPU_ENV
    resources:
        **build_resources(2000, 5 + SETTINGS.reliability.tumours / 10, gpu=True),
    params:
        settings=lambda wildcards: select_settings(
            ENCODINGS[wildcards.encoding].settings, "reliability.tumours", *STEADY_KEYS
        ),
        steady=lambda wildcards: wildcards.encoding != "morph",
        twins=lambda wildcards: wildcards.encoding == "steady",
        subjects=SUBJECTS,
        device=SETTINGS.device,
    script:
        "../scripts/encode_displaced.py"


rule measure_fidelity:
    input:
        accepted="results/work/accepted.json",
        volumes=VOLUME_FILES,
        stack=get_stack_path("morph"),
        weights=get_weights_path(),
    output:
        "results/tables/fidelity_subjects.tsv",
    log:
        "results/logs/measure_fidelity.log",
    conda:
        GPU_ENV
    resources:
        **build_resources(2500, 5, seconds_per_scan=3, gpu=True),
    params:
        settings=declare_settings("tumour.region", "shape.box_sizes"),
        subjects=SUBJECTS,
        device=SETTINGS.device,
    script:
        "../scripts/measure_fidelity.py"


rule slice_example:
    input:
        shape="results/shape.tsv",
        volumes=VOLUME_FILES,
    output:
        "results/work/example.npz",
    log:
        "results/logs/slice_example.log",
    conda:
        CPU_ENV
    resources:
        **build_resources(1000, 5),
    params:
        settings=declare_settings("generators", "steady", *ENCODING_KEYS),
        subjects=SUBJECTS,
    script:
        "../scripts/slice_example.py"
