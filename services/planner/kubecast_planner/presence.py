"""Which clusters' services are heard.

Silence is measured in this planner's own heartbeats coming back, not in seconds. While it cannot
hear itself, because the log is away or it was frozen, nobody else falls silent.
"""

from typing import NamedTuple

from kubecast.model.records.heartbeats import Heartbeat, Role, heartbeat_key
from kubecast.runtime.heartbeats import BEAT_EVERY_S, SILENT_AFTER_S, Beat

_ROLES: tuple[Role, Role] = ("watcher", "applier")


class Heard(NamedTuple):
    beat: Heartbeat
    sent_unix_s: float
    at_s: float


class Presence:
    def __init__(self, identity: str) -> None:
        self._own_key = heartbeat_key("planner", identity)
        self._clock_s = 0.0
        self._heard: dict[str, Heard] = {}

    def hear(self, beat: Beat) -> None:
        if beat.key == self._own_key and not beat.age_s:
            self._clock_s += BEAT_EVERY_S
        elif isinstance(beat.body, Heartbeat):
            self._heard[beat.key] = Heard(beat.body, beat.sent_unix_s, self._clock_s - beat.age_s)

    def last(self, role: Role, cluster: str) -> Heard | None:
        return self._heard.get(heartbeat_key(role, cluster))

    def problem(self, cluster: str) -> str:
        """Empty if both of its services are at work."""
        for role in _ROLES:
            heard = self.last(role, cluster)
            if heard is None or self._clock_s - heard.at_s > SILENT_AFTER_S:
                return f"its {role} is not heard"
            if heard.beat.problem:
                return heard.beat.problem
        return ""
