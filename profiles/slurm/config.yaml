# snakemake --profile profiles/slurm --config data=DIR 'slurm={account: A, partition: P, gpu_partition: G}'
executor: slurm
jobs: 100
retries: 2
latency-wait: 30
# sacct hangs without accounting, and after scancel.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10

# Short per-subject jobs go 20 to a submission. They share its one `slot`, so they run in turn,
# their run times add up, and their memory and GPUs do not.
# They are grouped here and not in the rules, because grouping slows every dry run.
groups:
  - make_scan=prepare
  - make_scan_without_mask=prepare
  - make_dicom_scan=prepare
  - prepare_scan=register
  - prepare_scan_without_mask=register
  - check_scan=prepare
  - preprocess_scan=prepare
  - encode_morph=encode_morph
  - encode_further=encode_further
  - encode_variant=encode_variant
  - score_subject=score
  - fit_growth_model=growth
  - export_cell_density=density
  - export_scan=export
  - export_surface=export
  - export_reconstruction=export
  - export_movie=export
  - export_native_space=export
  - export_native_surface=export
group-components:
  - register=20
  - prepare=20
  - encode_morph=20
  - encode_further=20
  - encode_variant=20
  - score=20
  - growth=20
  - density=20
  - export=20
resources: [slot=1]
set-resource-scopes: [slot=local]
