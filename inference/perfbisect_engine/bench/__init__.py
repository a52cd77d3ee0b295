"""Timing the engine as llama-bench times llama.cpp."""
