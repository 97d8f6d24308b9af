"""What one new namespace costs beside a large fan-out.

Writes and commands are counted on the sandbox. Renders cannot be seen from outside, so they are
counted on a `ClusterPlan` in this process, with a template that differs for every namespace.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from bench import events, meters, objects
from bench.objects import EAST, HUB, TENANTS
from bench.results import BenchError, Figure, Result
from bench.stage import STANDING, Stage
from kubecast.dialects.replication_rule import compile_rule
from kubecast.model.objects import Kind, Object, Origin
from kubecast.model.records.envelope import Change, Stored
from kubecast.planning.cluster_plan import ClusterPlan
from kubecast.planning.fleet import Fleet
from kubecast.planning.rule import Renders, Rule


async def measure(stage: Stage) -> Result:
    await stage.have_standing_copies()
    existing, name = list(stage.tenants), objects.tenant(len(stage.tenants))
    writes_before = await stage.east.secret_writes()
    commands_before = await stage.records("commands", EAST)
    meter = meters.CpuMeter(stage.services())
    watch = stage.east.watch(objects.secret(STANDING, name))
    async with meters.deadline("the new namespace's copy"), watch as copies:
        await stage.east.create(objects.namespace(name))
        stage.tenants.append(name)
        await anext(copies)
    await stage.quiet()
    spent = meter.spent()
    writes = await stage.east.secret_writes() - writes_before
    commands = await stage.records("commands", EAST) - commands_before
    renders = _renders_for(name, beside=existing)
    figure = Figure(
        f"one new namespace beside {len(existing):,} copies",
        f"writes {writes}, commands {commands}, renders {renders}",
        "1 write, and no other copy rendered again",
        writes == 1 and renders == 1,
    )
    details = {"writes": writes, "commands": commands, "renders": renders, "cpu_s": spent}
    return Result([figure], details)


class _Counted:
    def __init__(self, renderer: Renders, rendered: list[None]) -> None:
        self.kind: Kind = renderer.kind
        self.names = renderer.names
        self._renderer = renderer
        self._rendered = rendered

    def render(self, context: Object) -> Object:
        self._rendered.append(None)
        return self._renderer.render(context)


def _renders_for(name: str, *, beside: list[str]) -> int:
    rendered: list[None] = []
    offsets = count()

    def compile_counting(origin: Origin, obj: Object) -> Rule:
        rule = compile_rule(origin, obj)
        assert rule.shape is not None
        return replace(rule, shape=replace(rule.shape, body=_Counted(rule.shape.body, rendered)))

    plan = ClusterPlan(EAST, Fleet(HUB, compile_counting))

    def publish(cluster: str, changes: Iterable[Change]) -> None:
        for change in changes:
            if origin := plan.fleet.view(cluster).apply(change.key, change.body):
                plan.claims.object_changed(origin)

    def renders_until_settled() -> int:
        rendered.clear()
        while commands := plan.step():
            for command in commands:
                plan.command_changed(command.key, Stored(command.body, next(offsets)))
        return len(rendered)

    source = objects.secret(STANDING)
    rule = objects.rule_for(source, TENANTS)
    rule["spec"]["transform"] = {"labels": {"set": {"for": "{{ targetNamespace.metadata.name }}"}}}
    publish(HUB, events.hub([EAST], rule, source))
    publish(EAST, events.member(beside))
    if (first := renders_until_settled()) < len(beside):
        raise BenchError(f"only {first:,} renders were counted for {len(beside):,} copies")
    publish(EAST, [events.namespace(name)])
    return renders_until_settled()
