"""The built-in targets. qdsp finds them through the entry-point group `qdsp.targets`."""
