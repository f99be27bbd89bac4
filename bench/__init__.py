"""Benchmarks of each op, the network and the whole frame, beside their peers."""
