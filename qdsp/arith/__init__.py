"""Vector primitives, and the small arithmetic steps from which output stages are made."""
