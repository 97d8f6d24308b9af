"""The values that kubecast speaks in: its API objects and its records."""
