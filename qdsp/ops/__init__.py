"""Operators: each checks its arguments, then plans kernel calls under a target's rules."""
