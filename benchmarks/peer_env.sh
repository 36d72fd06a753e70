#!/usr/bin/env bash
# Makes the virtual environment in which boxmot 25 runs. It needs its own, because it pins onnxruntime.
# Usage: benchmarks/peer_env.sh FOLDER
set -euo pipefail
"${PYTHON:-python3}" -m venv "$1"
pip=("$1/bin/python" -m pip install --quiet)
# To avoid a CUDA build of several gigabytes, set PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu
"${pip[@]}" torch==2.13.0
"${pip[@]}" click 'filterpy<2' 'gdown<6' huggingface-hub lapx 'opencv-python-headless<5' 'pandas<3' platformdirs \
  'pyarrow<24' rich scikit-learn tqdm pyyaml safetensors onnx==1.20.1 onnxruntime==1.24.3 onnxscript onnxslim \
  openvino av ai-edge-litert matplotlib
"${pip[@]}" --no-deps boxmot==25.0.0 timm trackeval
