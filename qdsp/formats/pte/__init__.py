"""ExecuTorch programs (.pte). The reader knows the file format, and no operator's schema."""

from qdsp.formats.pte.dataflow import read_pte

__all__ = ["read_pte"]
