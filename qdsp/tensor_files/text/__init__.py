"""Tensors as text: tables, logs, hex dumps and lists in brackets."""
