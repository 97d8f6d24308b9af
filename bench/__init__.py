"""Measures kubecast against its performance targets, on a real sandbox: `python -m bench`."""
