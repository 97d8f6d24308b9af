"""Keeps requests a sensible size: many small questions become one, and a huge one several."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterator, Mapping
from typing import Any, Generic, TypeVar

from kubecast.log.interface import LogError

T = TypeVar("T")


def chunks(topics: Collection[str], size: int) -> Iterator[list[str]]:
    ordered = sorted(topics)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


def or_raise(answers: Mapping[str, T | LogError]) -> dict[str, T]:
    good = {}
    for topic, answer in answers.items():
        if isinstance(answer, LogError):
            raise answer
        good[topic] = answer
    return good


class Coalescer(Generic[T]):
    """Makes one lookup for all who ask in one turn of the loop.

    Nobody joins a lookup that has begun, so no answer is older than its question.
    """

    def __init__(self, look_up: Callable[[set[str]], Coroutine[Any, Any, dict[str, T]]]) -> None:
        self._look_up = look_up
        self._asked: set[str] = set()
        self._next: asyncio.Task[dict[str, T] | LogError] | None = None
        self._running: set[asyncio.Task[dict[str, T] | LogError]] = set()

    async def ask(self, topics: Collection[str]) -> dict[str, T]:
        mine = list(topics)
        if not mine:
            return {}
        self._asked.update(mine)
        if self._next is None:
            self._next = asyncio.create_task(self._run())
            self._running.add(self._next)
            self._next.add_done_callback(self._running.discard)
        lookup = self._next
        # Unlike awaiting it, this leaves the lookup to the others when one caller is cancelled.
        await asyncio.wait([lookup])
        answers = LogError("the log is closed") if lookup.cancelled() else lookup.result()
        if isinstance(answers, LogError):
            raise type(answers)(str(answers))
        return {topic: answers[topic] for topic in mine if topic in answers}

    async def close(self) -> None:
        await cancel_all(self._running)
        self._next = None

    async def _run(self) -> dict[str, T] | LogError:
        asked, self._asked, self._next = self._asked, set(), None
        try:
            return await self._look_up(asked)
        except LogError as error:
            return error


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
