"""Runs one seed, and says what came of it."""

import gc
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

import structlog

from tests.simulation.loop import Stuck
from tests.simulation.story import Story
from tests.simulation.traces import lines_of
from tests.simulation.world import World


class Run(NamedTuple):
    seed: int
    failure: str | None
    counts: Counter
    virtual_s: float
    trace: list[str]

    def __str__(self):
        if self.failure is None:
            return f"seed {self.seed} keeps the promises"
        return (
            f"seed {self.seed} breaks promise {self.failure}\n"
            f"  to see how: python -m tests.simulation --trace {self.seed}"
        )


def run_seed(seed, *, traced=False):
    world = World(seed)
    failure, counts, virtual_s = play(world, lambda: Story(world).run())
    return Run(seed, failure, counts, virtual_s, list(lines_of(world.trace)) if traced else [])


def play(world, story):
    """Gives the failure if there is one, the counts, and the virtual time that it took."""

    async def tell():
        try:
            await story()
        except Exception as error:
            world.crashed("the simulation itself", error)
        for lost in world.loop.lost_errors:
            world.fail("no task crashes", str(lost))
        if not world.ended:
            world.verdict.set_result(None)

    with _logs_to(world), _no_collection():
        world.loop.create_task(tell())
        try:
            world.loop.run_until_complete(world.verdict)
        except Stuck as error:
            world.crashed("the loop", error)
        virtual_s, counts = world.loop.time(), world.counts.copy()
        world.loop.close()
        world.loop.run_until_complete(world.loop.create_task(world.log.close()))
    return world.verdict.result(), counts, virtual_s


@contextmanager
def _logs_to(world):
    def capture(_logger, _level, fields):
        world.logged(fields.pop("event"), fields)
        raise structlog.DropEvent

    before = structlog.get_config()
    # In place, since a logger that is already bound keeps the list that it was given.
    processors = before["processors"]
    kept, processors[:] = list(processors), [structlog.processors.format_exc_info, capture]
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(0), cache_logger_on_first_use=False
    )
    try:
        yield
    finally:
        processors[:] = kept
        structlog.configure(**before)


@contextmanager
def _no_collection():
    """When the collector runs depends on what the process did before, and finalizers could tell."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
