# The GPU rules' environment under `--sdm conda` with `device: cuda`, with the versions of uv.lock.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - beautifulsoup4=4.15.0
  - jinja2=3.1.6
  - lifelines=0.30.3
  - matplotlib-base=3.11.2
  - numpy=2.5.5
  - openpyxl=3.1.5
  - pandas=2.3.3
  - safetensors=0.8.0
  - scikit-image=0.26.0
  - scipy=1.18.1
  - pip
  - pip: # conda-forge lacks these versions.
      - dcm2niix==1.0.20261029
      - deepbet==1.0.2
      - highdicom==0.29.1
      - llvmlite==0.50.0
      - nibabel==5.5.0
      - numba==0.68.1
      - pillow==13.1.0
      - pydantic==2.14.4
      - pydicom==3.0.2
      - scikit-learn==1.10.0
      - simpleitk==2.6.0
      - torch==2.16.0
      - torchdiffeq==0.2.5
