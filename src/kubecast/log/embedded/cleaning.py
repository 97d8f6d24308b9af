"""Compaction and retention, with Kafka's guarantees, in steps that may stop or race at any point.

Only an entry older than the window replaces an earlier one, so the state at any time inside the
window can be read back. A pass leaves a mark where it ended. Tombstones before the mark go a whole
window later, so a reader that saw a value still meets the tombstone that follows it.
"""

from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple

from kubecast.log.embedded.store import decode, encode

_BATCHES_PER_DELETE = 100


class _Topic(NamedTuple):
    id: int
    compacted: bool
    window_s: float
    marked_s: float
    marked_offset: int


class _Batch(NamedTuple):
    id: int
    first_offset: int
    next_offset: int
    data: bytes


def clean(db: Connection, now: float, *, only_due: bool) -> None:
    """Clean every topic that has work left. One is due once in each window."""
    rows = db.execute(
        "SELECT id, compacted, window_s, marked_s, marked_offset FROM topics"
        " WHERE settled_offset < end_offset ORDER BY id"
    ).fetchall()
    for topic in map(_Topic._make, rows):
        due = now >= topic.marked_s + topic.window_s
        if due or not only_due:
            _clean_topic(db, topic, now, due=due)


def _clean_topic(db: Connection, topic: _Topic, now: float, *, due: bool) -> None:
    newest_old = db.execute(
        "SELECT next_offset FROM batches WHERE topic = ? AND appended_s <= ?"
        " ORDER BY appended_s DESC, next_offset DESC LIMIT 1",
        (topic.id, now - topic.window_s),
    ).fetchall()
    old_end = max([topic.marked_offset, *(offset for (offset,) in newest_old)])
    if not old_end:
        return
    if not topic.compacted:
        _expire(db, topic.id, old_end)
    elif not _compact(db, topic.id, old_end, topic.marked_offset if due else 0):
        return
    if due:
        db.execute(
            "UPDATE topics SET settled_offset = marked_offset, marked_offset = ?, marked_s = ?"
            " WHERE id = ? AND marked_s = ?",
            (old_end, now, topic.id, topic.marked_s),
        )


def _expire(db: Connection, topic: int, end: int) -> None:
    db.execute(
        "UPDATE topics SET start_offset = ? WHERE id = ? AND start_offset < ?", (end, topic, end)
    )
    while db.execute(
        "DELETE FROM batches WHERE id IN"
        " (SELECT id FROM batches WHERE topic = ? AND next_offset <= ? LIMIT ?)",
        (topic, end, _BATCHES_PER_DELETE),
    ).rowcount:
        pass


def _compact(db: Connection, topic: int, end: int, tombstones_end: int) -> bool:
    """False if another process is at it too, and this one gave way."""
    latest = {
        key: batch.first_offset + index
        for batch in _batches(db, topic, end)
        for index, key, _, _ in decode(batch.data)
    }
    for batch in _batches(db, topic, end):
        entries = decode(batch.data)
        kept = [
            (index, key, value, tombstone)
            for index, key, value, tombstone in entries
            if batch.first_offset + index == latest[key]
            and not (tombstone and batch.first_offset + index < tombstones_end)
        ]
        if len(kept) < len(entries) and not _replace(db, batch, encode(kept) if kept else None):
            return False
    return True


def _replace(db: Connection, batch: _Batch, data: bytes | None) -> bool:
    # A batch only ever shrinks, so its length says whether it is still the one that was read.
    unchanged = "WHERE id = ? AND length(data) = ?"
    seen = (batch.id, len(batch.data))
    if data is None:
        return db.execute(f"DELETE FROM batches {unchanged}", seen).rowcount > 0
    return db.execute(f"UPDATE batches SET data = ? {unchanged}", (data, *seen)).rowcount > 0


def _batches(db: Connection, topic: int, end: int) -> Iterator[_Batch]:
    """One at a time: a cursor left open would keep the write-ahead log from being reused."""
    position = 0
    while rows := db.execute(
        "SELECT id, first_offset, next_offset, data FROM batches"
        " WHERE topic = ? AND next_offset > ? AND next_offset <= ? ORDER BY next_offset LIMIT 1",
        (topic, position, end),
    ).fetchall():
        batch = _Batch._make(rows[0])
        position = batch.next_offset
        yield batch
