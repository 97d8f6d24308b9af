"""One change to one copy: from just before the source's write to the copy's watch event.

Changes go out at a steady rate, whether or not the last one has arrived, so a stall counts for
every change that it holds up. A change that a later one overtakes arrives with that one.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter

from bench import objects
from bench.meters import CpuMeter, deadline, percentile
from bench.objects import HOME, TENANTS
from bench.results import BenchError, Figure, Result
from bench.stage import LARGE, PROBES, Stage
from kubecast.model.objects import Object, annotations_of, name_of
from kubecast.tasks import Signal, cancel

CHANGES = 300
CHANGE_EVERY_S = 0.04
MAX_P50_MS, MAX_P99_MS, MAX_BUSY_P99_MS = 50, 250, 1000

_NUMBER = "example.com/change"


class Probe:
    """A source with one copy. Both lists are indexed by the number of the change."""

    def __init__(self, stage: Stage, source: Object) -> None:
        self.sent_s: list[float] = []
        self.arrived_s: list[float] = []
        self._stage = stage
        self._source = source
        self._arrival = Signal()

    async def change(self) -> None:
        metadata = self._source["metadata"] | {"annotations": {_NUMBER: str(len(self.sent_s))}}
        data = objects.secret("")["data"]
        write = self._stage.hub.replace if self.sent_s else self._stage.hub.create
        self.sent_s.append(perf_counter())
        await write(self._source | {"metadata": metadata, "data": data})

    async def keep_changing(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            await self.change()
            await asyncio.sleep(max(self.sent_s[-1] + CHANGE_EVERY_S - perf_counter(), 0))

    async def drain(self) -> None:
        async with deadline(f"a change of {name_of(self._source)} to arrive"):
            while len(self.arrived_s) < len(self.sent_s):
                await self._arrival.wait()

    def latencies_ms(self, from_s: float, to_s: float) -> list[float]:
        """Of the changes that were sent in this time."""
        pairs = zip(self.sent_s, self.arrived_s, strict=True)
        found = [(arrived - sent) * 1000 for sent, arrived in pairs if from_s <= sent <= to_s]
        if not found:
            raise BenchError("no change was sent while the work went on: raise --scale")
        return found

    async def listen(self, copies: AsyncIterator[Object]) -> None:
        async for copy in copies:
            news = int(annotations_of(copy)[_NUMBER]) + 1 - len(self.arrived_s)
            self.arrived_s += [perf_counter()] * news
            self._arrival.set()


@asynccontextmanager
async def probing(stage: Stage, name: str, kind: str = "Secret") -> AsyncIterator[Probe]:
    """A probe whose first copy has arrived."""
    source = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": HOME}}
    await stage.add_rule(objects.rule_for(source, PROBES))
    probe = Probe(stage, source)
    async with stage.east.watch(source | {"metadata": {"name": name, "namespace": PROBES}}) as seen:
        listening = asyncio.create_task(probe.listen(seen))
        try:
            await probe.change()
            await probe.drain()
            await stage.quiet()
            yield probe
        finally:
            await cancel(listening)


@asynccontextmanager
async def _changing(probe: Probe) -> AsyncIterator[None]:
    stop = asyncio.Event()
    changing = asyncio.create_task(probe.keep_changing(stop))
    try:
        yield
    finally:
        stop.set()
        await changing
    await probe.drain()


async def idle(stage: Stage) -> Result:
    async with probing(stage, "lone") as probe:
        meter, started_s = CpuMeter(stage.pids()), perf_counter()
        async with _changing(probe):
            await asyncio.sleep(objects.scaled(CHANGES, stage.scale) * CHANGE_EVERY_S)
        found = _summary(probe.latencies_ms(started_s, perf_counter()))
    figure = Figure(
        "one change, one copy, to the copy's watch event",
        _describe(found),
        f"p50 {MAX_P50_MS} ms, p99 {MAX_P99_MS} ms",
        found["p50_ms"] <= MAX_P50_MS and found["p99_ms"] <= MAX_P99_MS,
    )
    return Result([figure], {**found, "cpu_s": meter.spent()})


async def busy(stage: Stage) -> Result:
    await stage.have_tenants(LARGE)
    await stage.add_rule(objects.rule_for(objects.secret("crowd"), TENANTS))
    figures, details = [], {}
    async with probing(stage, "bystander") as probe:
        for verb, write in (("create", stage.hub.create), ("update", stage.hub.replace)):
            await stage.quiet()
            stopwatch = stage.stopwatch()
            async with _changing(probe):
                timing = await stage.fan_out(write, objects.secret("crowd"), stopwatch)
            found = _summary(probe.latencies_ms(stopwatch.started_s, stopwatch.ended_s))
            details[verb] = {**found, "fan_out": timing}
            work = f"one change while {len(stage.tenants):,} copies are being {verb}d"
            met = found["p99_ms"] <= MAX_BUSY_P99_MS
            figures.append(Figure(work, _describe(found), f"p99 {MAX_BUSY_P99_MS:,} ms", met))
    return Result(figures, details)


def _summary(latencies_ms: list[float]) -> dict[str, float]:
    return {
        "changes": len(latencies_ms),
        **{f"p{rank}_ms": round(percentile(latencies_ms, rank), 1) for rank in (50, 90, 99, 100)},
    }


def _describe(found: dict[str, float]) -> str:
    return f"p50 {found['p50_ms']:.0f} ms, p99 {found['p99_ms']:.0f} ms, of {found['changes']}"
