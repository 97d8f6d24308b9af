"""A real fleet on loopback, with no Docker and no root."""
