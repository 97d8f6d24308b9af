"""`kubecast planner`."""

from typing import Any

import click

from kubecast.kube.identity import local_identity
from kubecast_cli.connections import LogSettings, run_service
from kubecast_cli.settings import SERVICE, settings
from kubecast_planner.service import Planner


@click.command("planner")
@settings(*SERVICE, "hub")
def command(**options: Any) -> None:
    """Run a planner, which turns rules and sources into commands.

    Start more than one, and they divide the target clusters. A planner needs the fleet's key, and
    no access to any cluster.
    """
    log_settings = LogSettings.of(options)
    identity = options["identity"] or local_identity("planner")

    async def serve() -> None:
        async with log_settings.connect(f"kubecast-{identity}") as log:
            await Planner(log_settings.feeds(log), hub=options["hub"], identity=identity).run()

    run_service(options, serve)
