"""Sends requests to brokers. aiokafka's exceptions end here.

A broker answers a connection's requests one at a time, so each request gets a connection to itself:
a long poll or a slow acknowledgement then holds up nothing else.
"""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka.conn import collect_hosts, create_conn

from kubecast.log.interface import LogError
from kubecast.log.kafka.errors import PassingError

REQUEST_TIMEOUT_S = 10.0
_CONNECT_TIMEOUT_S = 5.0
_CLOSE_TIMEOUT_S = 1.0
_LONGEST_REQUEST_MS = 120_000  # aiokafka's own timer, which ours must come before
_MAX_IDLE_MS = 240_000  # before load balancers forget a connection without a word
_MAX_PER_BROKER = 8

# All that it logs about a connection is also raised, and at debug level it logs payloads.
logging.getLogger("aiokafka.conn").setLevel(logging.CRITICAL)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_addresses(bootstrap: str) -> list[Address]:
    try:
        addresses = [Address(host, port) for host, port, _ in collect_hosts(bootstrap, False)]
    except ValueError:
        addresses = []
    if not addresses or not all(host and 0 < port < 2**16 for host, port in addresses):
        raise LogError("Kafka's address must be host:port, or several of those with commas between")
    return addresses


class _ExactVersion(NamedTuple):
    """Stands where aiokafka would negotiate, so that every response has one known shape."""

    request: Any

    def prepare(self, versions: Mapping[int, tuple[int, int]]) -> Any:
        oldest, newest = versions.get(self.request.API_KEY, (0, -1))
        if not oldest <= self.request.API_VERSION <= newest:
            name = type(self.request).__name__
            raise LogError(f"the broker does not support {name}: Kafka 2.8 or later is needed")
        return self.request


class Connections:
    """A pool that grows on demand, up to a few connections for each broker."""

    def __init__(self, client_id: str) -> None:
        self._client_id = client_id
        self._open: set[Any] = set()
        self._idle: defaultdict[Address, list[Any]] = defaultdict(list)
        self._slots: defaultdict[Address, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_MAX_PER_BROKER)
        )
        self._closed = False

    async def send(
        self, broker: Address, request: Any, timeout_s: float = REQUEST_TIMEOUT_S
    ) -> Any:
        try:
            async with asyncio.timeout(timeout_s), self._slots[broker]:
                return await self._exchange(broker, request)
        except (OSError, RuntimeError, ValueError) as error:  # KafkaError is a RuntimeError
            cause = _cause(error)
        raise PassingError(f"cannot reach Kafka at {broker}: {cause}")

    async def close(self) -> None:
        self._closed = True
        closing = [connection.close() for connection in self._open]
        self._open.clear()
        self._idle.clear()
        if closing:
            await asyncio.wait(closing, timeout=_CLOSE_TIMEOUT_S)

    async def _exchange(self, broker: Address, request: Any) -> Any:
        self._refuse_if_closed()
        connection = self._take_idle(broker) or await self._connect(broker)
        try:
            self._refuse_if_closed()
            response = await connection.send(_ExactVersion(request))
        except BaseException:
            # Its answer may still come, and the next request would wait behind it.
            self._discard(connection)
            raise
        self._idle[broker].append(connection)
        return response

    def _take_idle(self, broker: Address) -> Any:
        idle = self._idle[broker]
        while idle and not idle[-1].connected():
            self._discard(idle.pop())
        return idle.pop() if idle else None

    async def _connect(self, broker: Address) -> Any:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            connection = await create_conn(
                *broker,
                client_id=self._client_id,
                request_timeout_ms=_LONGEST_REQUEST_MS,
                max_idle_ms=_MAX_IDLE_MS,
            )
        self._open.add(connection)
        return connection

    def _discard(self, connection: Any) -> None:
        self._open.discard(connection)
        connection.close()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise LogError("the log is closed")


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, ValueError):
        return "the address or its answer is not valid"
    return "the connection was closed"
