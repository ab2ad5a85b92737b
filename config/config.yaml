# The paper's settings. Where it is silent, docs/method.md gives our reading.
# config/README.md says how to change them.

data: null # A directory of scans or a sample sheet. Without it, a synthetic cohort is made.
layout: null # Found from file names: brats2020, brats2023, nnunet, upenn, ucsf or lumiere.
labels: null # Such as {enhancing: 3, necrosis: 1, oedema: 2, ignore: 4}. Default: the data set's.
raw: false # true: register, skull-strip and resample the scans first. DICOM implies it.
clinical: null # A survival table. BraTS's is found in the data directory.
clinical_columns: null # For a table of your own: see docs/inputs.md.
features: null # Your own table of features, for prediction models: see docs/features.md.
model: null # A finished run's results/model directory, to score scans with nothing refitted.
name: null # The study's title on the report and the patient pages.
on_invalid: stop # Or exclude.
device: auto # Or cpu, or cuda.
seed: 0
estimator: averaged # Or direct, or paper: which DF and λ drive regimes, figures and findings.
checkpoint_seconds: 120 # How often autoencoder training is saved.

synthetic:
  subjects: 40
  mask_only: 0 # Further patients, without images.
  visits: 0 # Later masks of each patient, 90 days apart.
  spacing_mm: 1.5
  dicom: 0 # How many of the subjects are written as DICOM, with invented identifiers.

segmentation: # For scans without a mask: see docs/hospital.md.
  command: [] # An argument list with {t1}, {t1ce}, {t2}, {flair} and {output}.
  labels: null # The values that it writes. Default: `labels`.
  channels: [t1, t1ce, t2, flair] # The order of the files in {input_directory}.

preprocess:
  spacing_mm: 1.5
  grid: 128 # Voxels along each edge of the window; a multiple of 8.
  n4: true
  n4_spacing_mm: 3 # The bias field is fitted at this resolution.
  n4_fit: full # Or short: fewer iterations, which leave more of the field.

tumour:
  region: enhancing # Or necrosis, oedema, core, whole.
  min_volume_ml: 0.1

shape:
  box_sizes: [1, 2, 4, 8, 16, 32] # In voxels.
  smoothing_mm: 3 # Roughness compares the surface after this much smoothing and after twice as much.
  roughness_from: smoothed # Or voxels: the unsmoothed surface, which slice thickness dominates.
  slice_interpolation: contours # Between thick slices, for roughness and lambda_direct. Or linear.
  speck_volume_ml: 0.1 # Smaller isolated pieces are left out of the shape measures. 0 keeps them.
  speck_gap_mm: 5 # A piece is isolated if it is further than this from the rest.

autoencoder:
  latent_size: 16
  epochs: 20
  min_steps: 300 # A small cohort trains for more epochs, until it has had this many batches.
  initialisation: smooth # Or torch: its default weights, which learn far more slowly.
  batch_size: 2
  learning_rate: 0.0001
  train_on: volume # Or tumour: masked frames, which is what it later encodes.
  precision: auto # bfloat16 convolutions in training where the hardware has them. Or float32.
  seed: 0
  threads: 2 # Affects rounding, so it does not follow --cores.

trajectories: # The paper's: for lambda_paper, the robustness grid and the comparison.
  frames: 24
  jitter: 0.15 # The chance that a step does the opposite.
  pose: native # Or aligned: centred and mirrored to a standard pose.
  shrink: true # Or false: stop after the growing half of the frames.

steady: # How the fit behind lambda differs from the paper's, to leave nothing to chance.
  jitter: 0
  pose: aligned
  shrink: false # No flow that depends on the state alone can go out and come back along one path.
  max_epochs: 100 # A limit on ode.epochs. Longer fits overfit, and follow the encoder's seed.
  mirrors: true # Fit and average over the tumour's eight mirror images.
  trajectories: 400 # A smaller cohort is fitted on mirror images too, up to this many.
  scaling: global # One scale for all latent dimensions, whose axes depend on the seed.

generators:
  sdf_amplitude: 2 # In voxels.
  sdf_sigma: 3 # In voxels.
  radii: [1, 2, 3]
  noise_percent: [1, 2, 3]

ode:
  hidden: 64
  epochs: 900
  learning_rate: 0.001
  time_span: 8 # From the first frame to the last.
  scaling: per_dimension # Or global, or none. Latents are always centred.
  penalty: squared_trace # Or contraction, which asks for Tr J ≤ -contraction_margin.
  penalty_weight: 0.01
  contraction_margin: 1
  tolerance: 0.001 # Of dopri5, while fitting.
  members: 12
  seed: 0

lyapunov:
  window: 8
  steps: 256 # RK4 steps of the paper's two trajectories.
  jacobian_steps: 32 # RK4 steps of the flow map's Jacobian.
  perturbation: 0.001
  twins: 31 # Perturbed copies of each mask, for lambda_direct.
  twin_spacing_mm: 1.5 # Their voxels. lambda_direct is comparable only at one spacing.
  band: 0.01 # Metastable within ± this.

reliability:
  tumours: 60 # How many are scored again, mirrored and shifted.
  control_members: 4 # For the fits of the robustness grid and of every control.
  holdout: 0.25 # The share of patients kept out of the held-out fit.

attractors:
  horizon: 200 # How long each subject is integrated to find its basin.

statistics:
  visit: earliest # Or latest: the one scan per patient that counts. Survival always uses the first.
  subgroup: {} # Such as {grade: HGG}, {site: [A, B]} or {IDH: wildtype}.
  measures: [] # Tested against survival, such as [roughness, core_sphericity]. Default: DF, roughness and both λ.
  models: {} # Cox models of your own, such as {mine: [roughness, age, log_volume]}.
  covariates: [] # Further columns of the clinical table, or site or grade.
  strata: [] # Grade is one by itself where grades differ.
  categorical: [] # Columns whose numbers are codes, such as [Lobe]. Those in reference_levels are too.
  reference_levels: {} # Such as {IDH: wildtype}. Default: the first known level in the alphabet.
  split: quartiles # Or median: the groups of the Kaplan-Meier curves.
  combat: false # Remove differences between sites from the measures before the Cox models.
  shared_ids: same_patients # Or unrelated: whether an ID that a saved model knows is the same person.
  short_months: 9
  long_months: 18

prediction: # See docs/prediction.md.
  targets: {} # Such as {idh: {column: IDH, positive: Mutant}, survival: {}}.
  folds: 5 # Of the outer cross-validation.
  repeats: 10
  months: [12, 24] # When predicted survival is reported and assessed.

follow_up:
  surgery: unknown # Or never, or its days by patient: {P1: [0, 280]}. See docs/follow-up.md.
  region: enhancing # Whose volume decides the response class.
  baseline_visit: 1 # Response is judged from this visit, such as the first after radiotherapy. Or by patient: {P1: 3}.
  progression_percent: 40 # Above the nadir.
  response_percent: 65 # Below the baseline.
  measurable_ml: 0.5 # A ball of 10 mm. Smaller volumes neither respond nor progress.
  alignment: check # Register visits, or check that their masks share a space. Or assume: trust the headers.
  horizon_days: 90 # From a patient's last visit to the forecast.
  columns: {} # For a visit table with other headers, such as {patient: ID, enhancing: CE}.
  time_unit: null # Days, weeks, months or years, where the header does not say.
  volume_unit: null # ml or mm3, where the headers do not say.
  blank_volume: null # zero or missing: what an empty cell means.
  date_order: null # dmy, mdy or ymd, where the dates fit more than one order.
  missing_values: [] # Codes for a missing value: [999], or by column, {day: [-999]}.

growth: # See docs/growth.md.
  enabled: false # Add the growth model to subjects.tsv and the pages. It takes about 2 CPU seconds a scan.
  anatomy: auto # The atlas for masks on its grid, and else uniform tissue. Or `uniform` for all masks.
  patients: [] # Fit only these patients. Empty means all.
  repeat_patients: 20 # Refitted on perturbed masks, for repeatability.

figures:
  width_mm: 180 # Of the widest figures. Those with one panel are narrower.
  font: DejaVu Sans # Any installed font that has λ, such as Arial.
  font_size: 7 # Points.
  dpi: 300 # Of the PNG files.
  show_ids: false # Name the subjects that a figure singles out.
  forest_models: [] # The Cox models in the forest plot. Default: adjusted, and your own.

slurm:
  account: null
  partition: null
  gpu_partition: null

custom: {} # Free keys for your own rules: see docs/configuration.md.
