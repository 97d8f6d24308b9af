"""The heart of kubecast: what one rule wants of one source in one cluster.

The live planner and every offline command get their answers here. A `SourcePlan` is a function of
its arguments alone. It is an object only so that a body is rendered once for many namespaces.
"""

from collections.abc import Iterable

from kubecast.expressions.query import truthy
from kubecast.model.errors import Reason, RenderError
from kubecast.model.objects import (
    NAMESPACE,
    SECRET,
    Object,
    Origin,
    Target,
    is_terminating,
    labels_of,
)
from kubecast.model.records.commands import Cause, Content, Placement
from kubecast.model.records.events import Observed, Unseen
from kubecast.model.requests import digest, home_namespace
from kubecast.model.rule import Mode
from kubecast.model.status import Failure
from kubecast.planning.fleet import UNKNOWN, Fleet
from kubecast.planning.fuse import is_runaway
from kubecast.planning.hierarchy import depths, related
from kubecast.planning.links import Link
from kubecast.planning.marking import Hop, closes_a_cycle, marked, path_of
from kubecast.planning.names import render_name
from kubecast.planning.routes import Route
from kubecast.planning.rule import Scope, Shape
from kubecast.planning.verdicts import Claim, Hold, NoClaim, Verdict, unmatched, waiting

_NOT_SELECTED = unmatched("the target's namespace is not selected", final=True)
_NO_NAMESPACE = unmatched("the target's namespace is gone", final=True)


class _MissingContextError(Exception):
    """An expression reads a Cluster or a Namespace that is not known."""


class SourcePlan:
    def __init__(self, route: Route, scope: Scope, source: Origin, fleet: Fleet) -> None:
        self.source = source
        self._route = route
        self._scope = scope
        self._fleet = fleet
        self._home = home_namespace(source.type, source.namespace, source.name)
        self._context: Object = {}
        self._unknown: set[str] = set()
        self._path: list[Hop] = []
        self._expression_names: frozenset[str] | None = None
        self._shared: tuple[str, Content] | Hold | None = None
        self._shared_name: str | None = None
        self._once = route.rule.policy is not None and route.rule.policy.mode is Mode.ONCE
        self._untried = True
        self._runaway: RenderError | None = None
        self._link = route.link_from(source, fleet)
        # A verdict that holds for every namespace, if there is one.
        self.blanket = self._judge_source()

    @property
    def sees_source(self) -> bool:
        return "source" in self._context

    def namespaces(self) -> Iterable[str]:
        """Every namespace that could get a copy. A cluster-scoped copy's is empty."""
        selection = self._scope.target_namespaces
        if self.blanket is not None:
            return ()
        if not self._route.namespaced:
            return ("",)
        if selection is None:
            return (self._home,)
        if self._expression_names is not None:
            return sorted(self._expression_names)
        return selection.only_names or self._fleet.view(self._route.target).namespace_names()

    def named_namespaces(self) -> list[str]:
        """Those that are asked for by name, and not found among the existing ones."""
        selection = self._scope.target_namespaces
        if self.blanket is not None or not self._route.namespaced:
            return []
        if selection is None:
            return [self._home]
        named = [*selection.spelled_out, *sorted(self._expression_names or ())]
        if selection.hierarchy:
            named += depths(labels_of(self._context["sourceNamespace"]))
        return [name for name in named if selection.admits_name(name)]

    def decide(self, namespace: str) -> Verdict:
        if isinstance(self.blanket, NoClaim):
            return self.blanket
        # Errors hold content, not permission: a lost namespace counts whatever else is in doubt.
        found = self._target_namespace(namespace) if namespace else None
        if isinstance(found, NoClaim | Hold):
            return found
        if self.blanket is not None:
            return self.blanket
        if bool(namespace) != self._route.namespaced:
            return unmatched("the copies have another scope now")
        try:
            return self._claim(namespace, found)
        except (RenderError, _MissingContextError) as error:
            return self._held_by(error)

    def _judge_source(self) -> NoClaim | Hold | None:
        if not isinstance(self._link, Link):
            return self._link
        if not self._route.admits(self.source):
            return unmatched("the source's kind, namespace or name is not selected")
        try:
            return self._find_source(self._link) or self._evaluate() or self._check_route()
        except (RenderError, _MissingContextError) as error:
            return self._held_by(error)

    def _find_source(self, link: Link) -> NoClaim | Hold | None:
        source, view = self.source, self._fleet.view(self.source.cluster)
        sightings = [
            view.find(i, source.type, source.namespace, source.name) for i in link.requests
        ]
        if UNKNOWN in sightings:
            return self._unseen()
        if not isinstance(observed := sightings[0], Observed):
            return NoClaim(Cause.SOURCE_GONE, "the source is gone, or no longer matches")
        namespace = view.namespace(self._home) if self._home else None
        if source.type == NAMESPACE:
            namespace = observed.object
        if self._home:
            self._know("sourceNamespace", namespace)
        if "sourceNamespace" in self._unknown and any(
            request.reads_namespace_labels for request in link.requests.values()
        ):
            raise _MissingContextError
        labels = labels_of(self._context.get("sourceNamespace", {}))
        if not any(
            request.selects(observed.object, copy=observed.copy, namespace_labels=labels)
            for request in link.requests.values()
        ):
            return unmatched("the source is not selected")
        self._know("source", observed.object)
        self._know("sourceCluster", link.source_cluster)
        self._know("targetCluster", link.target_cluster)
        self._path = path_of(observed)
        return None

    def _evaluate(self) -> NoClaim | None:
        where, query = self._scope.where, self._scope.namespace_query
        selection = self._scope.target_namespaces
        if where and not truthy(where.search(self._context_for(where.names))):
            return unmatched("`where` does not hold for the source")
        if selection and selection.hierarchy:
            self._context_for(frozenset({"sourceNamespace"}))
        if query:
            found = query.search(self._context_for(query.names))
            names = [] if found is None else found if isinstance(found, list) else [found]
            if not all(isinstance(name, str) for name in names):
                raise RenderError("NotNamespaceNames", "spec.to.namespaces.expression")
            self._expression_names = frozenset(filter(None, names))
        return None

    def _check_route(self) -> Hold | None:
        if self._route.blocked is None and self._route.namespaced is UNKNOWN:
            return waiting("the scope of the copies' kind is not known", self._route.target)
        return self._route.blocked

    def _target_namespace(self, name: str) -> Object | NoClaim | Hold:
        selection = self._scope.target_namespaces
        if not (name == self._home if selection is None else selection.admits_name(name)):
            return _NOT_SELECTED
        if self._expression_names is not None and name not in self._expression_names:
            return _NOT_SELECTED
        namespace = self._fleet.view(self._route.target).namespace(name)
        if namespace is UNKNOWN:
            return waiting(f"the namespace {name} is not known", self._route.target)
        if namespace is None and selection is None:
            message = f"the namespace {name} does not exist"
            failure = Failure(Reason.WAITING_FOR_NAMESPACE, message, self._route.target)
            return _NO_NAMESPACE._replace(failure=failure)
        if namespace is None or is_terminating(namespace):
            return _NO_NAMESPACE
        if selection is None:
            return namespace
        labels = labels_of(namespace)
        if selection.selector and not selection.selector.selects(labels):
            return _NOT_SELECTED
        if selection.hierarchy and "sourceNamespace" in self._context:
            source_labels = labels_of(self._context["sourceNamespace"])
            if not related(selection.hierarchy, self._home, source_labels, name, labels):
                return _NOT_SELECTED
        return namespace

    def _claim(self, namespace: str, found: Object | None) -> Verdict:
        rule, shape = self._route.rule, self._route.rule.shape
        assert shape is not None
        kind = shape.body.kind
        target = Target(kind.group, kind.kind, namespace, self._name(shape, found))
        if self._route.target == self.source.cluster and target == self.source.place:
            return NoClaim(Cause.MATCH_LOST, "the target is the source itself", target=target)
        if self._path and closes_a_cycle(self._path, rule.id, f"{self._route.target}/{target}"):
            # Not a hold: copies that feed each other would outlive their source.
            failure = self._failure(Reason.RENDER_FAILED, f"Cycle: its copy would be {target}")
            return NoClaim(Cause.MATCH_LOST, "it would close a cycle", failure, target=target)
        if "targetNamespace" in shape.body.names:
            rendered = self._render(shape, namespace, found)
        else:
            rendered = self._shared = self._shared or self._render(shape, "", None)
        if isinstance(rendered, Hold):
            return rendered
        content_id, content = rendered
        firing = found["metadata"].get("uid", "") if found else ""
        if self._once:
            firing = digest(rule.uid, firing)
        placement = Placement(
            target, kind.api_version, rule.id, self.source, content_id, firing, shape.naming_digest
        )
        return Claim(placement, content, rule.priority)

    def _name(self, shape: Shape, namespace: Object | None) -> str:
        if shape.name is None or self._shared_name:
            return self._shared_name or self.source.name
        name = render_name(shape.name, self._context_for(shape.name.names, namespace))
        if "targetNamespace" not in shape.name.names:
            self._shared_name = name
        return name

    def _render(
        self, shape: Shape, variant: str, namespace: Object | None
    ) -> tuple[str, Content] | Hold:
        rule, source, kind = self._route.rule, self.source, shape.body.kind
        assert isinstance(self._link, Link)
        try:
            body = shape.body.render(self._context_for(shape.body.names, namespace))
        except RenderError as error:
            return self._held_by(error)
        sensitive = SECRET in (source.type, kind) or bool(self._path)
        body = marked(body, rule.id, source, self._path, once=self._once)
        content = Content(rule.id, source, body, self._link.basis, sensitive)
        return digest(rule.id, source, kind, variant), content

    def _know(self, name: str, value: object) -> None:
        if isinstance(value, dict):
            self._context[name] = value
        else:
            self._unknown.add(name)

    def _context_for(self, names: frozenset[str], namespace: Object | None = None) -> Object:
        """Every evaluation starts here."""
        if not self._unknown.isdisjoint(names):
            raise _MissingContextError
        if self._runaway:
            raise RenderError(self._runaway.code, self._runaway.path, self._runaway.detail)
        if self._untried:
            self._route.fuse.check()
            self._untried = False
        return {**self._context, "targetNamespace": namespace} if namespace else self._context

    def _held_by(self, error: Exception) -> Hold:
        if isinstance(error, RenderError):
            if is_runaway(error) and not self._runaway:
                self._runaway = error
                self._route.fuse.runaways += 1
            return Hold(self._failure(Reason.RENDER_FAILED, str(error)))
        return Hold(self._failure(Reason.PROGRESSING, "its Cluster or Namespace is not known"))

    def _unseen(self) -> Hold:
        source = self.source
        match (
            self._fleet.view(source.cluster)
            .objects[source.type]
            .get((source.namespace, source.name))
        ):
            case Unseen(cause="TooLarge"):
                return Hold(self._failure(Reason.RENDER_FAILED, "it is too large to replicate"))
            case Unseen(cause="DefinitionDeleted"):
                message = "it went with its CRD, so its copies stay: see `kubecast approve`"
                return Hold(self._failure(Reason.WAITING_FOR_KIND, message))
        return Hold(self._failure(Reason.PROGRESSING, "its state is not known"))

    def _failure(self, reason: Reason, message: str) -> Failure:
        return Failure(reason, message, self.source.cluster, str(self.source.place))
