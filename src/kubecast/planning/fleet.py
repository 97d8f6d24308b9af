"""What is known of the fleet, from its events topics.

Unknown has its own value, so that it cannot pass for "not there". An object is absent only where a
synced mark covers it.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Final, Literal, TypeAlias

from kubecast.model.cluster import CLUSTER, ClusterSpec, Share
from kubecast.model.errors import InvalidRuleError
from kubecast.model.objects import (
    NAMESPACE,
    Kind,
    Model,
    Object,
    Origin,
    flaw_in,
    labels_of,
    origin_of,
)
from kubecast.model.parsing import parse_spec
from kubecast.model.records.envelope import Gone, Unreadable
from kubecast.model.records.events import (
    FACTS_KEY,
    HOLD_KEY,
    MARK_PREFIX,
    ClusterHold,
    Facts,
    Mark,
    Observed,
    Released,
    Unseen,
    origin_in,
)
from kubecast.model.requests import CLUSTERS, NAMESPACES, RULES, digest
from kubecast.model.rule import REPLICATION_RULE
from kubecast.planning.rule import Rule


class _Unknown(Enum):
    UNKNOWN = "unknown"


UNKNOWN: Final = _Unknown.UNKNOWN
Unknown: TypeAlias = Literal[_Unknown.UNKNOWN]
Compiler: TypeAlias = Callable[[Origin, Object], Rule]
Sighting: TypeAlias = Observed | Unseen | Released | Unreadable

NAMESPACES_ID, RULES_ID, CLUSTERS_ID = NAMESPACES.id, RULES.id, CLUSTERS.id


@dataclass(frozen=True, slots=True)
class Member:
    """A cluster, as its Cluster object on the hub describes it."""

    object: Object
    labels: dict[str, str]
    shares: tuple[Share, ...] | Unknown
    problem: str
    digest: str


class ClusterView:
    """What one cluster's watcher has published."""

    def __init__(self, name: str, compile_rule: Compiler) -> None:
        self.name = name
        self.position = 0  # in its events topic
        self.objects: defaultdict[Kind, dict[tuple[str, str], Sighting]] = defaultdict(dict)
        self.marks: dict[str, Mark] = {}
        self.rules: dict[Origin, Rule] = {}
        # Deleted rules as they last were: a change just before the deletion must still count.
        self.departed: dict[Origin, Rule] = {}
        self.members: dict[str, Member] = {}
        self.facts: Facts | None = None
        self.hold: ClusterHold | None = None
        self._compile = compile_rule

    def apply(self, key: str, body: Model) -> Origin | None:
        """Take in one record. Gives the object that it is about, if any."""
        if origin := origin_in(self.name, key):
            self._apply_object(origin, body)
        elif key == FACTS_KEY:
            self.facts = body if isinstance(body, Facts) else None
        elif key == HOLD_KEY:
            self.hold = body if isinstance(body, ClusterHold) else None
        elif isinstance(body, Mark):
            self.marks[key.removeprefix(MARK_PREFIX)] = body
        elif key.startswith(MARK_PREFIX):
            self.marks.pop(key.removeprefix(MARK_PREFIX), None)
        return origin

    def synced(self, request_id: str) -> bool:
        mark = self.marks.get(request_id)
        return mark is not None and mark.problem is None

    def find(
        self, request_id: str, kind: Kind, namespace: str, name: str
    ) -> Observed | Unknown | None:
        found = self.objects[kind].get((namespace, name))
        if isinstance(found, Released):
            return None
        if not self.synced(request_id):
            return UNKNOWN
        return found if found is None or isinstance(found, Observed) else UNKNOWN

    def namespace(self, name: str) -> Object | Unknown | None:
        found = self.find(NAMESPACES_ID, NAMESPACE, "", name)
        return found.object if isinstance(found, Observed) else found

    def namespace_names(self) -> list[str]:
        return [name for _, name in self.objects[NAMESPACE]]

    def _apply_object(self, origin: Origin, body: Model) -> None:
        kind, place = origin.type, (origin.namespace, origin.name)
        if isinstance(body, Observed | Gone) and not _is_well_formed(body.object, origin):
            body = Unreadable()
        if isinstance(body, Gone):
            self.objects[kind].pop(place, None)
        else:
            self.objects[kind][place] = body if isinstance(body, Sighting) else Unreadable()
        if kind == REPLICATION_RULE:
            self.rules.pop(origin, None)
            self.departed.pop(origin, None)
            if isinstance(body, Observed):
                self.rules[origin] = self._compile(origin, body.object)
            elif isinstance(body, Gone) and body.object:
                self.departed[origin] = self._compile(origin, body.object)
        elif kind == CLUSTER:
            self.members.pop(origin.name, None)
            if isinstance(body, Observed):
                self.members[origin.name] = _member(body.object)


class Fleet:
    """The views that a planner holds. A cluster whose topic it has not read is wholly unknown."""

    def __init__(self, hub: str, compile_rule: Compiler) -> None:
        self.hub = hub
        self.views: dict[str, ClusterView] = {}
        # Clusters whose services are not heard, each with what is wrong.
        self.silent: dict[str, str] = {}
        self._compile = compile_rule

    def view(self, cluster: str) -> ClusterView:
        if cluster not in self.views:
            self.views[cluster] = ClusterView(cluster, self._compile)
        return self.views[cluster]

    def rule(self, origin: Origin) -> Rule | Unknown | None:
        if origin.type != REPLICATION_RULE:
            return UNKNOWN
        view = self.view(origin.cluster)
        found = view.find(RULES_ID, origin.type, origin.namespace, origin.name)
        return view.rules[origin] if isinstance(found, Observed) else found

    @property
    def knows_members(self) -> bool:
        """A hub with no Cluster at all is more likely the wrong hub than an emptied fleet."""
        hub = self.view(self.hub)
        return hub.synced(CLUSTERS_ID) and bool(hub.objects[CLUSTER])

    def member(self, cluster: str) -> Member | Unknown | None:
        hub = self.view(self.hub)
        found = hub.find(CLUSTERS_ID, CLUSTER, "", cluster) if self.knows_members else UNKNOWN
        return hub.members[cluster] if isinstance(found, Observed) else found

    def member_names(self) -> list[str]:
        return [name for _, name in self.view(self.hub).objects[CLUSTER]]


def _is_well_formed(obj: Object | None, origin: Origin) -> bool:
    """One cluster's watcher, however broken, must not be able to stop the planners of all."""
    return obj is None or (not flaw_in(obj) and origin_of(origin.cluster, obj) == origin)


def _member(obj: Object) -> Member:
    labels = labels_of(obj)
    edition = digest(labels, obj.get("spec") or {})
    try:
        return Member(obj, labels, parse_spec(obj, ClusterSpec).shares, "", edition)
    except InvalidRuleError as error:
        return Member(obj, labels, UNKNOWN, str(error), edition)
