"""The kubecast command."""
