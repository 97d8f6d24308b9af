"""`kubecast keys`."""

from pathlib import Path

import click

from kubecast.log.keys import Keyring
from kubecast_cli.settings import FILE, NAME, settings

_out = click.option("--out", type=FILE, required=True, help="The file to create.")


@click.group("keys")
def command() -> None:
    """Make the keys that seal records."""


@command.command()
@_out
def new(out: Path) -> None:
    """Make a fleet's key, for its planners and its operators."""
    Keyring.generate().save(out)
    click.echo(f"Wrote the fleet's key to {out}. Without it, the topics cannot be read.", err=True)


@command.command()
@click.argument("cluster", type=NAME)
@_out
@settings("key-file")
def derive(cluster: str, out: Path, key_file: Path) -> None:
    """Derive the key of one cluster, which opens only that cluster's topics."""
    Keyring.load(key_file).for_cluster(cluster).save(out)
    click.echo(f"Wrote the key of {cluster} to {out}.", err=True)
