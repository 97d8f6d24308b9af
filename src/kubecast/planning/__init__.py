"""Which copies are wanted where. No I/O, clock or randomness."""
