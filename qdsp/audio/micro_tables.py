"""The tables that the micro frontend computes at start-up, in float32 as its C code does.

Each function of the C library is computed in double and rounded to float32, so that the tables
are the same on every host. `log1p` is the exception: see `_log1p`.
"""
