#!/usr/bin/env bash
# Makes the virtual environment in which boxmot 25 runs. It needs its own, because it pins onnxruntime.
# Usage, with uv installed: benchmarks/peer_env.sh FOLDER
set -euo pipefail
if [ ! -d "$1" ]; then uv venv --quiet --no-project --python "${PYTHON:-python3}" "$1"; fi
pip=(uv pip install --quiet --python "$1/bin/python")
# To avoid a CUDA build of several gigabytes, set UV_TORCH_BACKEND=cpu, or PIP_FIND_LINKS to a folder with a CPU wheel.
"${pip[@]}" ${PIP_FIND_LINKS:+--find-links "$PIP_FIND_LINKS"} torch==2.13.0
"${pip[@]}" click 'filterpy<2' 'gdown<6' huggingface-hub lapx 'opencv-python-headless<5' 'pandas<3' platformdirs \
  'pyarrow<24' rich scikit-learn tqdm pyyaml safetensors onnx==1.20.1 onnxruntime==1.24.3 onnxscript onnxslim \
  openvino av ai-edge-litert matplotlib
"${pip[@]}" --no-deps boxmot==25.0.0 timm trackeval
