"""Runs the CUDA source on the CPU: twins of csrc/cuda/gpu.h and sort.h, and their build."""
