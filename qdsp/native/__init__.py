"""Compiles kernels, caches their machine code, and runs lists of them with no Python between."""
