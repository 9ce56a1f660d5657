"""Turns shapes and a target's rules into kernel calls. It knows no operator and no vendor."""
