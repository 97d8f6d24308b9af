"""`python -m kubecast_cli`, which is how the sandbox starts services."""

from kubecast_cli.main import main

main(prog_name="kubecast")
