"""Ordinary LightGBM programs, which know nothing of gpu_gbm. Each prints its loss last."""
