"""The operators of ExecuTorch's Cadence backend, under the names of its schemas."""
