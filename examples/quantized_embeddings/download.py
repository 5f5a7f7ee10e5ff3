"""Fetches MiniLM and its quantized copy from Hugging Face: python download.py FOLDER"""

import sys

from huggingface_hub import hf_hub_download

if __name__ == "__main__":
    for name in ("tokenizer.json", "onnx/model.onnx", "onnx/model_quantized.onnx"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=sys.argv[1])
