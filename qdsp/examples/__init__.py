"""Kernels written with `@qdsp.kernel`. Run one as `python -m qdsp.examples.fir`."""
