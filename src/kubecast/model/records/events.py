"""Records of `events.<cluster>`, which its watcher writes."""

from typing import Literal

from kubecast.model.cluster import ClusterFacts
from kubecast.model.errors import Reason
from kubecast.model.objects import Kind, Model, Object, Origin
from kubecast.model.requests import WatchRequest, digest

FACTS_KEY = "facts"
HOLD_KEY = "hold"
MARK_PREFIX = "mark/"


class Observed(Model, frozen=True):
    """An object as the API server served it, less its managedFields."""

    object: Object
    copy: bool = False
    manager: str = ""  # the field manager that wrote it last

    def __repr__(self) -> str:
        return "Observed(...)"


class Unseen(Model, frozen=True):
    """An object whose state is not known. Its copies stay."""

    cause: Literal["TooLarge", "DefinitionDeleted"]


class Released(Model, frozen=True):
    """An object that went with its CRD, and that an operator has approved to count as deleted."""


class Mark(Model, frozen=True):
    """The answer to a request. With no `problem`, an object that is not published is not there."""

    request: WatchRequest
    problem: Reason | None = None
    message: str = ""
    namespaced: bool = True
    definition_uid: str = ""  # of a custom kind's CRD


class Facts(Model, frozen=True):
    """What the cluster says of itself."""

    cluster: ClusterFacts


class ClusterHold(Model, frozen=True):
    """The watcher distrusts what it sees, and holds it back until `kubecast approve` names `id`."""

    id: str
    cause: Literal["Replaced", "Restored"]
    message: str


def definition_hold(cluster: str, kind: Kind) -> str:
    """What `kubecast approve` calls the objects of this kind that went with their CRD."""
    return digest(cluster, kind)[:10]


def mark_key(request_id: str) -> str:
    return MARK_PREFIX + request_id


def object_key(kind: Kind, namespace: str, name: str) -> str:
    group, _, version = kind.api_version.rpartition("/")
    return f"object/{group or 'core'}/{version}/{kind.kind}/{namespace}/{name}"


def origin_in(cluster: str, key: str) -> Origin | None:
    """The object that a key is about, if it is about one."""
    match key.split("/", 5):
        case ["object", group, version, kind, namespace, name]:
            api_version = version if group == "core" else f"{group}/{version}"
            return Origin(cluster, api_version, kind, namespace, name)
    return None
