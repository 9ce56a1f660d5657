"""Reads and writes samples, labels and dumps."""
