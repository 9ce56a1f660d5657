"""Reads a TensorFlow Lite model into a graph."""
