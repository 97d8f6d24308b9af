"""Compiles a ReplicationRule.

A broken rule is compiled as far as it goes: one with a bad template can still be suspended, and
still loses a target that is no longer selected.
"""

from contextlib import suppress
from dataclasses import replace

from kubecast.expressions.query import Query
from kubecast.expressions.template import Template
from kubecast.model.errors import InvalidRuleError
from kubecast.model.objects import NAMESPACE, Kind, Object, Origin
from kubecast.model.parsing import parse_spec
from kubecast.model.records.commands import Action, Adoption, Cause, Policy
from kubecast.model.requests import WatchRequest, digest
from kubecast.model.rule import Mode, OnConflict, OnImmutable, RuleSpec
from kubecast.model.selection import Selection
from kubecast.planning.rule import Rule, Scope, Shape
from kubecast.planning.transform import Renderer

_SOURCE_NAMES = frozenset({"source", "sourceCluster", "sourceNamespace"})
_SELECTING_FIELDS = ("from", "to", "transform")
_ANY_SOURCE = {"apiVersion": NAMESPACE.api_version, "kind": NAMESPACE.kind}


def compile_rule(origin: Origin, obj: Object) -> Rule:
    metadata = obj["metadata"]
    rule = Rule(id=origin, uid=metadata.get("uid", ""), generation=metadata.get("generation", 1))
    try:
        spec = parse_spec(obj, RuleSpec)
        rule = _with_policy(rule, spec)
        rule = replace(rule, scope=_scope(spec))
        return replace(rule, shape=_shape(spec))
    except InvalidRuleError as error:
        if rule.policy is None and isinstance(obj.get("spec"), dict):
            rest = {key: v for key, v in obj["spec"].items() if key not in _SELECTING_FIELDS}
            with suppress(InvalidRuleError):
                settings = parse_spec({"spec": {**rest, "from": _ANY_SOURCE}}, RuleSpec)
                rule = _with_policy(rule, settings)
        return replace(rule, error=error)


def _with_policy(rule: Rule, spec: RuleSpec) -> Rule:
    adopts = spec.on_conflict is OnConflict.ADOPT
    policy = Policy(
        rule=rule.id,
        mode=spec.mode,
        suspended=spec.suspend,
        adoption=Adoption() if adopts else None,
        recreate=spec.on_immutable is OnImmutable.RECREATE,
        ignore_paths=spec.ignore_paths,
        copy_status=spec.copy_status,
        removal=dict.fromkeys(Cause, Action(spec.on_removal)) if spec.on_removal else {},
    )
    # A rule that only looks must not keep a target from one that writes.
    priority = -1 if spec.mode is Mode.OBSERVE else 0
    return replace(rule, policy=policy, priority=priority, deletion_limit=spec.deletion_limit)


def _scope(spec: RuleSpec) -> Scope:
    source, to = spec.from_, spec.to
    namespaces = source.namespaces or Selection()
    expression = to.namespaces.expression if to.namespaces else None
    return Scope(
        sources=WatchRequest(
            source.api_version,
            source.kind,
            namespaces=(namespaces,) if namespaces != Selection() else (),
            objects=Selection(names=source.names, selector=source.selector),
            include_copies=source.include_copies,
        ),
        source_clusters=source.clusters,
        where=_query(source.where, "spec.from.where", _SOURCE_NAMES),
        where_text=source.where,
        target_clusters=to.clusters,
        target_namespaces=to.namespaces,
        namespace_query=_query(
            expression, "spec.to.namespaces.expression", _SOURCE_NAMES | {"targetCluster"}
        ),
        digest=digest(source, to.clusters, to.namespaces),
    )


def _query(text: str | None, field: str, names: frozenset[str]) -> Query | None:
    return None if text is None else Query(text, field, names=names)


def _shape(spec: RuleSpec) -> Shape:
    name = None if spec.to.name is None else Template(spec.to.name, "spec.to.name")
    kind = Kind(spec.from_.api_version, spec.from_.kind)
    body = Renderer(kind, spec.transform, copy_status=spec.copy_status)
    return Shape(
        name=name, body=body, naming_digest=digest(spec.to.name, body.kind.group, body.kind.kind)
    )
