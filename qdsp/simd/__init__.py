"""A vector type for Numba, and the instructions of each CPU."""
