# Training the autoencoder.


rule train_autoencoder:
    input:
        checks=[f"results/work/checks/{stem}.json" for stem in SCANS_WITH_IMAGES],
        volumes=VOLUME_FILES,
    output:
        weights="results/work/autoencoder/{encoder}.safetensors",
        losses="results/tables/training/autoencoder_{encoder}.tsv",
    log:
        "results/logs/train_autoencoder/{encoder}.log",
    conda:
        GPU_ENV
    threads: SETTINGS.autoencoder.threads
    resources:
        **build_resources(3000, 10, seconds_per_scan=SETTINGS.autoencoder.epochs, gpu=True),
    params:
        settings=select_training_settings,
        after=["results/work/accepted.json"],  # Scans without images must not retrain it.
        checkpoint_seconds=SETTINGS.checkpoint_seconds,
        device=SETTINGS.device,
    script:
        "../scripts/train_autoencoder.py"
