# The whole study in a few minutes: a small synthetic cohort, a coarse grid and short training.
synthetic: { subjects: 20, mask_only: 20, visits: 1, dicom: 2, spacing_mm: 2 }
preprocess: { spacing_mm: 3, grid: 64, n4_spacing_mm: 6 }
shape: { box_sizes: [1, 2, 4, 8, 16] }
autoencoder: { epochs: 15, min_steps: 0, learning_rate: 0.0003 }
steady: { trajectories: 40 }
ode: { epochs: 150, learning_rate: 0.003, members: 6 }
lyapunov: { twin_spacing_mm: 2 }
reliability: { tumours: 12 }
follow_up: { surgery: never }
