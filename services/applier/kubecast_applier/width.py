"""How many targets are worked on at once. No I/O.

With more writes under way, etcd commits more of them together and a watch sends them in fewer
pieces, so each costs the cluster less. But each needs a connection, and an urgent write
waits in the server behind them all.
"""

USUAL = 32
QUICK_S = 0.15
# For each quick write, and each slow target. With a loss of one, nothing could start meanwhile.
_GAIN, _LOSS = 0.25, 0.5
# Opening a connection costs as much as a few writes, and saves a little on each that it carries.
_QUEUED_FOR_EACH = 30


class Width:
    def __init__(self, most: int) -> None:
        self._most = most
        self._now: float = USUAL

    def after(self, took_s: float, queued: int, *, wrote: bool) -> int:
        """The width, now that a target has taken this long and this many are left."""
        if not queued:
            self._now = USUAL
        elif took_s > QUICK_S:
            self._now = max(self._now - _LOSS, USUAL)
        elif wrote and queued > _QUEUED_FOR_EACH * self._now:
            self._now = min(self._now + _GAIN, self._most)
        return int(self._now)
