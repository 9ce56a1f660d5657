"""ExecuTorch programs (.pte), bundled ones (.bpte), and their external weights (.ptd)."""

from qdsp.formats.pte.dataflow import read_pte

__all__ = ["read_pte"]
