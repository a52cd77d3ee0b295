"""llama.cpp's defaults, for the API and the command line alike. Imports nothing, so that `--help` stays quick."""

BATCH = 2048
UBATCH = 512  # caps the batch; larger ones take more memory and are no faster

TEMPERATURE = 0.8
TOP_K = 40
TOP_P = 0.95
MIN_P = 0.05
REPEAT_PENALTY = 1.0
REPEAT_LAST_N = 64
