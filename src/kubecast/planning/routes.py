"""Everything about one rule and one target cluster that no single source decides."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kubecast.model.errors import InvalidRuleError, Reason
from kubecast.model.objects import NAMESPACE, Kind, Origin, labels_of
from kubecast.model.records.commands import Cause
from kubecast.model.requests import WatchRequest
from kubecast.model.scopes import built_in_scope
from kubecast.model.selection import Selection
from kubecast.model.status import Failure
from kubecast.planning.fleet import NAMESPACES_ID, UNKNOWN, Fleet, Unknown
from kubecast.planning.fuse import Fuse
from kubecast.planning.links import (
    Link,
    Linkage,
    link,
    members_unknown,
    shares_for,
    source_candidates,
)
from kubecast.planning.rule import Rule, Scope
from kubecast.planning.verdicts import Hold, NoClaim, waiting


@dataclass(slots=True)
class Route:
    rule: Rule
    target: str
    links: dict[str, Link] = field(default_factory=dict)  # by source cluster
    links_known: bool = True
    # What each cluster's watcher must publish for this route, by request id.
    requests: dict[str, dict[str, WatchRequest]] = field(default_factory=dict)
    namespaced: bool | Unknown = UNKNOWN  # of the copies
    blocked: Hold | None = None  # nothing can be rendered
    unsynced: list[Failure] = field(default_factory=list)  # why some sources are not known
    refused: list[Failure] = field(default_factory=list)
    # Clusters that are yet to answer a request. An answer that says no is an answer.
    awaited: list[str] = field(default_factory=list)
    fuse: Fuse = field(default_factory=Fuse, compare=False)

    @property
    def failures(self) -> list[Failure]:
        return [*([self.blocked.failure] if self.blocked else []), *self.unsynced, *self.refused]

    def link_from(self, source: Origin, fleet: Fleet) -> Linkage:
        if found := self.links.get(source.cluster):
            return found
        assert self.rule.scope is not None
        return link(self.rule, self.rule.scope, source.cluster, self.target, fleet)

    def admits(self, source: Origin) -> bool:
        found = self.links.get(source.cluster)
        return found is not None and any(
            request.type == source.type and request.admits(source.namespace, source.name)
            for request in found.requests.values()
        )

    def sources(self, fleet: Fleet) -> Iterator[Origin]:
        """The published objects that could be this route's sources."""
        for cluster, found in self.links.items():
            kind = next(iter(found.requests.values())).type
            for namespace, name in fleet.view(cluster).objects[kind]:
                if any(request.admits(namespace, name) for request in found.requests.values()):
                    yield Origin(cluster, *kind, namespace, name)


def route_of(rule: Rule, target: str, fleet: Fleet) -> Route:
    route = Route(rule, target)
    if rule.error:
        route.blocked = _invalid(rule.error)
    if rule.scope is None:
        route.links_known = False
        return route
    _find_links(route, rule.scope, fleet)
    _find_scopes(route, rule.scope, fleet)
    if route.links:
        _check_marks(route, fleet)
    return route


def revoked(rule: Origin, source: Origin, fleet: Fleet) -> NoClaim | None:
    """Whether the rule is known to have lost the right to this source, whatever the rule says."""
    shares = shares_for(rule, source.cluster, source.type.group, source.kind, fleet)
    if isinstance(shares, NoClaim | Hold):
        return shares if isinstance(shares, NoClaim) else None
    selections = [share.namespaces or Selection() for share in shares]
    home = source.name if source.type == NAMESPACE else source.namespace
    namespace = fleet.view(source.cluster).namespace(home)
    labels = labels_of(namespace) if isinstance(namespace, dict) else None
    for selection in selections:
        if selection == Selection() or (
            home
            and (selection.admits_name(home) if labels is None else selection.selects(home, labels))
        ):
            return None
    return NoClaim(Cause.MATCH_LOST, "the source's namespace is not shared", final=True)


def _find_links(route: Route, scope: Scope, fleet: Fleet) -> None:
    for source in source_candidates(route.rule, scope, route.target, fleet):
        match link(route.rule, scope, source, route.target, fleet):
            case Link() as found:
                route.links[source] = found
                route.requests[source] = dict(found.requests)
                route.refused += filter(None, [found.failure])
            case Hold(failure):
                route.unsynced.append(failure)
                route.links_known = False
            case NoClaim(failure=Failure() as failure):
                route.refused.append(failure)
    selects_clusters = scope.source_clusters is not None or scope.target_clusters is not None
    if selects_clusters and not fleet.knows_members:
        route.unsynced.append(members_unknown(fleet).failure)
        route.links_known = False


def _find_scopes(route: Route, scope: Scope, fleet: Fleet) -> None:
    """Learn whether sources and copies are namespaced, and refuse selections that cannot apply."""
    kind = scope.sources.type
    from_namespaces = _source_scope(route, kind, fleet)
    copy = route.rule.shape.body.kind if route.rule.shape else None
    if copy == kind:
        route.namespaced = from_namespaces
    elif copy is not None:
        route.namespaced = _target_scope(route, copy, fleet)
    has_no_namespace = from_namespaces is False and kind != NAMESPACE
    to = scope.target_namespaces
    if has_no_namespace and scope.sources.namespaces:
        error = InvalidRuleError("spec.from.namespaces", f"a {kind.kind} has no namespace")
    elif route.namespaced is False and to is not None and copy is not None:
        error = InvalidRuleError("spec.to.namespaces", f"a {copy.kind} has no namespace")
    elif has_no_namespace and route.namespaced is True and (to is None or to.hierarchy):
        cause = f"it must select by name or label, since a {kind.kind} has no namespace"
        error = InvalidRuleError("spec.to.namespaces", cause)
    else:
        return
    route.blocked = route.blocked or _invalid(error)


def _source_scope(route: Route, kind: Kind, fleet: Fleet) -> bool | Unknown:
    if (built_in := built_in_scope(kind)) is not None:
        return built_in
    for cluster, found in route.links.items():
        view = fleet.view(cluster)
        for request_id in filter(view.synced, found.requests):
            return view.marks[request_id].namespaced
    return UNKNOWN


def _target_scope(route: Route, kind: Kind, fleet: Fleet) -> bool | Unknown:
    if (built_in := built_in_scope(kind)) is not None:
        return built_in
    if not route.links:
        return UNKNOWN
    lookup = WatchRequest(*kind, definition_only=True)
    route.requests.setdefault(route.target, {})[lookup.id] = lookup
    view = fleet.view(route.target)
    return view.marks[lookup.id].namespaced if view.synced(lookup.id) else UNKNOWN


def _check_marks(route: Route, fleet: Fleet) -> None:
    needed = [(cluster, id_) for cluster, ids in route.requests.items() for id_ in ids]
    needed += [(cluster, NAMESPACES_ID) for cluster in dict.fromkeys([*route.links, route.target])]
    for cluster, request_id in needed:
        mark = fleet.view(cluster).marks.get(request_id)
        if mark is None:
            route.awaited.append(cluster)
            route.unsynced.append(waiting("its watcher has yet to list", cluster).failure)
        elif mark.problem:
            route.unsynced.append(Failure(mark.problem, mark.message, cluster))


def _invalid(error: InvalidRuleError) -> Hold:
    return Hold(Failure(Reason.INVALID_RULE, str(error)))
