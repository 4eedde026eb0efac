# libFuzzer.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - compiler-rt22_linux-64=22.1.0
