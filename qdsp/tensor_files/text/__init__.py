"""Tensors as text. `rule` reads tables and logs; `nested` and `hex_dump` read stricter forms."""
