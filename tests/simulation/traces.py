"""A run's trace as text: records opened, and objects cut down to what the rules look at."""

from base64 import b64decode

import msgspec

from kubecast.log.interface import Entry
from kubecast.log.sealing import Seal, UnreadableError
from kubecast.model.records.commands import Content
from kubecast.model.records.events import Observed
from tests.simulation.promises import SECRET_PREFIX
from tests.simulation.world import KEYRING


def lines_of(trace):
    for time_s, who, what, details in trace:
        show = {"appends": _record, "writes": _write}.get(what, _words)
        yield f"{time_s:8.3f} {who:15} {what} {show(*details)}"


def _words(*details):
    return " ".join(map(str, details))


def _write(place, obj):
    return f"{place} {_object(obj) if obj else 'DELETED'}"


def _record(topic, offset, message):
    where = f"{topic.partition('.')[2]}@{offset} {message.key.decode()}"
    seal = Seal(topic, KEYRING.for_cluster(topic.rpartition(".")[2]))
    try:
        stamp, change = seal.open(Entry(offset, *message))
    except UnreadableError:
        return f"{where} unreadable"
    body = change.body
    if isinstance(body, Observed | Content):
        shown = _object(body.object if isinstance(body, Observed) else body.body)
    else:
        shown = _json(body)
    fence = f"{stamp.epoch}.{stamp.sequence}" if stamp.epoch >= 0 else "new"
    return f"{where} [{fence}{' more' * change.more}] {type(body).__name__} {shown}"


def _object(obj):
    metadata = obj["metadata"]
    kept = ("resourceVersion", "generation", "deletionTimestamp", "labels", "annotations")
    shown = {key: metadata[key] for key in kept if key in metadata}
    if "data" in obj:
        shown["data"] = {key: _number(obj["kind"], value) for key, value in obj["data"].items()}
    if status := obj.get("status"):
        ready = [f"{each['reason']}: {each['message']}" for each in status.get("conditions", ())]
        shown["status"] = [status.get("copies"), *ready]
    return _json(shown | {key: obj[key] for key in ("spec", "message") if key in obj})


def _number(kind, value):
    return b64decode(value).decode().removeprefix(SECRET_PREFIX) if kind == "Secret" else value


def _json(value):
    return msgspec.json.encode(value).decode().replace('"', "").replace("kubecast.io/", "")
