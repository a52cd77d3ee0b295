"""Safetensors in, GGUF out.

Import the module that you need: `convert`, `generate`, `quantize` and `vocabulary` load heavy libraries.
"""
