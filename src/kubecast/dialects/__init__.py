"""Compilers from what users write to the one rule model."""
