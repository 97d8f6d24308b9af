"""The log that services talk through, and the sealed records on it."""
