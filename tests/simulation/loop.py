"""An event loop whose time is virtual, and whose tasks belong to processes that can be frozen.

A callback belongs to the process in its context. Tasks inherit that, so the services need no help.
"""

import asyncio
from collections import deque
from contextvars import ContextVar, copy_context
from heapq import heappop, heappush
from itertools import count

_CALLBACKS_PER_INSTANT = 200_000

_LANE = ContextVar("lane", default=None)


class Stuck(Exception):
    """Time cannot go on: nothing is scheduled, or something spins."""


class Lane:
    """The callbacks of one process. While anything holds the lane, they queue up."""

    def __init__(self, loop):
        self.holds = 0
        self.parked = []
        self.context = loop.outside.copy()
        self.context.run(_LANE.set, self)
        self._loop = loop
        loop.lanes.append(self)

    def start(self, work):
        return self._loop.create_task(work, context=self.context.copy())

    def hold(self):
        self.holds += 1

    def release(self):
        self.holds = max(self.holds - 1, 0)
        if not self.holds:
            self._loop.ready.extendleft(reversed(self.parked))
            self.parked = []


def current_lane():
    return _LANE.get()


class _Handle:
    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback, arguments, context):
        self.callback = callback
        self.arguments = arguments
        self.context = copy_context() if context is None else context

    def cancel(self):
        self.callback = self.arguments = None


class VirtualLoop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.outside = copy_context()  # of what belongs to no process, and never freezes
        self.lanes = []
        self.ready = deque()
        self.lost_errors = []
        self._now = 0.0
        self._timers = []
        self._order = count()

    def time(self):
        return self._now

    def call_soon(self, callback, *arguments, context=None):
        handle = _Handle(callback, arguments, context)
        self.ready.append(handle)
        return handle

    def call_at(self, when, callback, *arguments, context=None):
        handle = _Handle(callback, arguments, context)
        heappush(self._timers, (when, next(self._order), handle))
        return handle

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self._now + delay, callback, *arguments, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        return asyncio.Task(coro, loop=self, **options)

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        self.lost_errors.append(context)

    def run_until_complete(self, future):
        asyncio._set_running_loop(self)
        try:
            while not future.done():
                if not self.ready:
                    self._advance()
                self._run_ready()
        finally:
            asyncio._set_running_loop(None)

    def close(self):
        """End every task, so that none is left for the garbage collector to unwind."""
        for lane in self.lanes:
            lane.holds = 0
            lane.release()
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))

    def _advance(self):
        timers = self._timers
        if not timers:
            raise Stuck("every task waits, and no timer is set")
        self._now = max(self._now, timers[0][0])
        while timers and timers[0][0] <= self._now:
            self.ready.append(heappop(timers)[2])

    def _run_ready(self):
        ready = self.ready
        for _ in range(_CALLBACKS_PER_INSTANT):
            if not ready:
                return
            handle = ready.popleft()
            if handle.callback is None:
                continue
            lane = handle.context.get(_LANE)
            if lane is not None and lane.holds:
                lane.parked.append(handle)
            else:
                handle.context.run(handle.callback, *handle.arguments)
        raise Stuck("a task spins, and never waits for time to pass")
