"""`kubecast status`."""

import time
from collections import defaultdict
from typing import Any

import click
from msgspec import to_builtins
from rich.text import Text

from kubecast.model.cluster import ClusterFacts
from kubecast.model.objects import Object
from kubecast.model.records.control import RuleShare
from kubecast.model.records.events import Observed
from kubecast.model.records.heartbeats import ClusterReport, Heartbeat, heartbeat_key
from kubecast.model.rule import REPLICATION_RULE
from kubecast.model.times import rfc3339, unix_s_of
from kubecast.planning.fleet import Fleet, Member
from kubecast.planning.rule_status import rule_status
from kubecast.runtime.heartbeats import Beat
from kubecast_cli.output import output_option, print_data, print_table
from kubecast_cli.reading import Reading, with_reading
from kubecast_cli.settings import LOG, settings


@click.command("status")
@output_option("table")
@settings(*LOG)
def command(output: str, **options: Any) -> None:
    """Show the fleet's clusters and rules, from the topics alone."""

    async def work(reading: Reading) -> Object:
        hub, beats = await reading.recent_beats()
        fleet = await reading.fleet(hub, reading.clusters)
        clusters = _clusters(fleet, reading.clusters, beats)
        served = {cluster["name"] for cluster in clusters if cluster["planner"]}
        return {"clusters": clusters, "rules": await _rules(fleet, reading, served)}

    status = with_reading(options, work)
    if output != "table":
        print_data(status, output)
        return
    print_table(
        ("CLUSTER", "READY", "VERSION", "PROVIDER", "HEARD", "LAG", "PLANNER", "MESSAGE"),
        map(_cluster_row, status["clusters"]),
    )
    click.echo()
    if not status["rules"]:
        click.echo("There are no rules.")
        return
    print_table(
        ("RULE", "CLUSTER", "KIND", "READY", "REASON", "DESIRED", "SYNCED", "FAILED", "MESSAGE"),
        map(_rule_row, status["rules"]),
    )


def _clusters(fleet: Fleet, joined: list[str], beats: list[Beat]) -> list[Object]:
    reports = {b.body.cluster: b.body for b in beats if isinstance(b.body, ClusterReport)}
    services = [(beat.key, beat.body) for beat in beats if isinstance(beat.body, Heartbeat)]
    planners = {cluster: beat.identity for _, beat in services for cluster in beat.clusters}
    unclaimed = {key: beat.unclaimed for key, beat in services}
    rows = []
    for name in sorted({*joined, *fleet.member_names()}):
        facts = fleet.view(name).facts
        unreported = "no planner reports on it" if name in joined else "it has no topics yet"
        report = reports.get(name) or ClusterReport(name, ClusterFacts(), problem=unreported)
        unlisted = fleet.hub and not isinstance(fleet.member(name), Member)
        note = f"it has no Cluster on {fleet.hub}, so no rule selects it" if unlisted else ""
        if strays := unclaimed.get(heartbeat_key("applier", name)):
            note = f"nothing claims {strays} of its copies: see `kubecast prune`"
        rows.append(
            {
                "name": name,
                "ready": not report.problem,
                "message": report.problem or note,
                "planner": planners.get(name),
                "lastHeartbeat": report.last_heartbeat or None,
                "lag": report.lag,
                **to_builtins(facts.cluster if facts else ClusterFacts()),
            }
        )
    return rows


async def _rules(fleet: Fleet, reading: Reading, served: set[str]) -> list[Object]:
    homes = [cluster for cluster in reading.clusters if fleet.view(cluster).rules]
    rows, now = [], rfc3339(time.time())
    for cluster, control in (await reading.read("control", homes)).items():
        shares = defaultdict(list)
        for share in control.all(RuleShare):
            shares[share.rule.name].append(share)
        for (_, name), rule in sorted(fleet.view(cluster).objects[REPLICATION_RULE].items()):
            if not isinstance(rule, Observed):
                continue
            status = rule_status(rule.object, cluster, shares[name], now, served)
            (ready,) = status.conditions
            rows.append(
                {
                    "name": name,
                    "cluster": cluster,
                    "kind": rule.object.get("spec", {}).get("from", {}).get("kind"),
                    "ready": ready.status == "True",
                    "reason": ready.reason,
                    "message": ready.message,
                    "copies": to_builtins(status.copies),
                    "failures": to_builtins(status.failures),
                }
            )
    return rows


def _cluster_row(cluster: Object) -> list[object]:
    heard = cluster["lastHeartbeat"]
    return [
        cluster["name"],
        _ready(cluster),
        cluster.get("version", "-"),
        cluster.get("provider", "-"),
        f"{max(time.time() - unix_s_of(heard), 0):.0f}s ago" if heard else "-",
        "-" if cluster["lag"] is None else cluster["lag"],
        cluster["planner"] or "-",
        cluster["message"],
    ]


def _rule_row(rule: Object) -> list[object]:
    counts = [rule["copies"][key] for key in ("desired", "synced", "failed")]
    message = "" if rule["ready"] else rule["message"]
    return [
        rule["name"],
        rule["cluster"],
        rule["kind"],
        _ready(rule),
        rule["reason"],
        *counts,
        message,
    ]


def _ready(row: Object) -> Text:
    return Text("True", style="green") if row["ready"] else Text("False", style="red")
