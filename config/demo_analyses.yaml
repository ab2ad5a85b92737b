# `gliomorph demo` adds these to demo.yaml. They name patients and columns of the synthetic cohort.
growth: { enabled: true, patients: [Synthetic_002, Synthetic_005], repeat_patients: 0 }
prediction:
  targets: { idh: { column: IDH, positive: mutant }, survival: {} }
  repeats: 2
