"""Benchmarks: `python -m bench` for speed, `python -m bench.quality` for test scores."""
