"""Safetensors in, GGUF out.

Import the module that you need: `convert`, `generate`, `quantize`, `requantize`, `vocabulary` and `writer`
load heavy libraries.
"""
