"""Scores on the published benchmarks. Needs the `train` extra."""
