# The real libraries, which make the fixtures and which tests/live runs blockfit against.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # PyPI's PyTorch brings several GB of CUDA libraries along.
  - pytorch-cpu=2.13.0
  - torchvision=0.28.0=cpu*
  - numpy=2.5
  - pip:
      - accelerate==1.16.0
      - bitsandbytes==0.50.1
      - gguf==0.19.0
      - hivemind==1.1.12
      - pillow==12.3.0
      - playwright==1.66.1
      - pytest==9.2.0
      - ray==2.61.0
      - safetensors==0.8.0
      - schemathesis==4.32.5
      - transformers==5.17.0
