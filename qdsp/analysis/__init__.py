"""Compare, explain, check and identify. Plain data comes out."""
