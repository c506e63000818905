# One environment for Python and R. `make` builds it in .conda/; conda and mamba read it too.
name: pybridge
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - r-base=4.3.1
  - r-mice=3.16.0
  - r-survival=3.8_3
  - r-nlme=3.1_168  # whose gls the tests hold the MMRM to
  - r-renv=1.1.5
  - r-ranger=0.17.0  # for mice's forest imputer
  - rpy2=3.5.11  # 3.6 cannot load R 4.3.1
  - pip:
      - --editable .[dev]
