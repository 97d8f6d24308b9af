"""One incremental fetch session with a broker: each request names only what changed since the last.

That is what makes a fetch cost the same for 4,000 quiet topics as for one.
"""

from typing import Any, NamedTuple

from aiokafka.protocol.fetch import FetchRequest_v11

from kubecast.log.kafka.errors import Code, check

# A broker goes over these only to give one whole batch.
_MAX_FETCH_BYTES = 8 * 1024 * 1024
_MAX_TOPIC_BYTES = 1024 * 1024
_NO_SESSION = 0
_LAST_EPOCH = 2**31 - 1
_UNKNOWN = -1


class Fetched(NamedTuple):
    topic: str
    code: int
    end: int
    data: bytes


class FetchSession:
    """Does no I/O. `request` and `accept` alternate, and positions may change between the two."""

    def __init__(self, wait_ms: int) -> None:
        self.positions: dict[str, int] = {}
        self._wait_ms = wait_ms
        self._changed: set[str] = set()
        self._id = _NO_SESSION
        self._epoch = 0

    def seek(self, topic: str, offset: int) -> None:
        # To the back: where the broker keeps no session, this order shares out a fetch's bytes.
        self.positions.pop(topic, None)
        self.positions[topic] = offset
        self._changed.add(topic)

    def drop(self, topic: str) -> None:
        if self.positions.pop(topic, None) is not None:
            self._changed.add(topic)

    def restart(self) -> None:
        self._id, self._epoch = _NO_SESSION, 0

    def request(self) -> Any:
        changed, self._changed = self._changed, set()
        named = list(self.positions) if self._id == _NO_SESSION else sorted(changed)
        return FetchRequest_v11(
            replica_id=_UNKNOWN,
            max_wait_time=self._wait_ms,
            min_bytes=1,
            max_bytes=_MAX_FETCH_BYTES,
            isolation_level=0,
            session_id=self._id,
            session_epoch=self._epoch,
            topics=[
                (topic, [(0, _UNKNOWN, self.positions[topic], _UNKNOWN, _MAX_TOPIC_BYTES)])
                for topic in named
                if topic in self.positions
            ],
            forgotten_topics_data=[(topic, [0]) for topic in named if topic not in self.positions],
            rack_id="",
        )

    def accept(self, response: Any) -> list[Fetched]:
        """The answers for the topics that were neither moved nor dropped since the request."""
        if response.error_code or response.session_id == _NO_SESSION:
            self.restart()
        else:
            self._id, self._epoch = response.session_id, self._epoch % _LAST_EPOCH + 1
        if response.error_code in (Code.FETCH_SESSION_NOT_FOUND, Code.INVALID_FETCH_SESSION_EPOCH):
            return []
        check(response.error_code, "fetch")
        return [
            Fetched(topic, code, end, data or b"")
            for topic, [(_, code, end, *_, data)] in response.topics
            if topic in self.positions and topic not in self._changed
        ]
