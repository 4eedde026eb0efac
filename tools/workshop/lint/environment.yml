# Kept apart from the build environment, which users should not wait for these to join.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - clang-22=22.1.0  # clang-tidy needs its built-in headers.
  - buildifier=8.5.1
  - python=3.12
  - ruff
  - mypy
  - numpy
  - shellcheck
