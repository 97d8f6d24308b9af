"""The languages that rules are written in, bounded and free of side effects."""
