"""Turns what the API server serves into the record that is published for it."""

import orjson

from kubecast.log.sealing import MAX_BODY_BYTES
from kubecast.model.cluster import CLUSTER
from kubecast.model.marks import is_copy
from kubecast.model.objects import Model, Object, kind_of, same
from kubecast.model.records.events import Observed, Unseen
from kubecast.model.rule import REPLICATION_RULE

# kubecast writes these itself. Publishing them would have each status change plan everything again.
_LIVELY_CLUSTER_STATUS = ("lastHeartbeat", "lag", "conditions")


def sighting_of(obj: Object) -> Observed | Unseen:
    metadata = dict(obj["metadata"])
    writes = metadata.pop("managedFields", None) or ()
    trimmed = {**obj, "metadata": metadata}
    if kind_of(obj) == REPLICATION_RULE:
        trimmed.pop("status", None)
    elif kind_of(obj) == CLUSTER:
        status = (obj.get("status") or {}).items()
        trimmed["status"] = {key: v for key, v in status if key not in _LIVELY_CLUSTER_STATUS}
    if not _fits(trimmed):
        return Unseen("TooLarge")
    latest: Object = max(reversed(writes), key=lambda write: write.get("time", ""), default={})
    return Observed(trimmed, is_copy(obj), latest.get("manager", ""))


def is_news(now: Observed | Unseen, before: Model | None) -> bool:
    """A write that changed only what is not published, or nothing, is no news."""
    if not (isinstance(now, Observed) and isinstance(before, Observed)):
        return now != before
    return now.copy != before.copy or not same(_unversioned(now), _unversioned(before))


def _unversioned(sighting: Observed) -> Object:
    return {**sighting.object, "metadata": {**sighting.object["metadata"], "resourceVersion": ""}}


def _fits(obj: Object) -> bool:
    try:
        return len(orjson.dumps(obj)) <= MAX_BODY_BYTES
    except orjson.JSONEncodeError:  # nested too deeply
        return False
