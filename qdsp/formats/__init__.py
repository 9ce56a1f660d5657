"""File formats: bytes in, a graph or an array out."""
