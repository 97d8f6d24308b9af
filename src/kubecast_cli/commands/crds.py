"""`kubecast crds`: prints the CustomResourceDefinitions."""

import click

from kubecast.model.crds import crds
from kubecast_cli.output import output_option, print_data


@click.command("crds")
@output_option(default="yaml")
def command(output: str) -> None:
    """Print the CustomResourceDefinitions.

    \b
    To install or upgrade them:
      kubecast crds | kubectl apply -f -
    """
    print_data({"apiVersion": "v1", "kind": "List", "items": crds()}, output)
