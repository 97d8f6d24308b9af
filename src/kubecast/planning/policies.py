"""The policy that one cluster's applier is given for a rule, also when that is broken or gone."""

from msgspec.structs import replace

from kubecast.model.objects import Kind, Origin
from kubecast.model.records.commands import Action, Adoption, Cause, Policy, SourceFilter
from kubecast.model.rule import Mode
from kubecast.planning.fleet import UNKNOWN, Fleet
from kubecast.planning.links import selects_cluster
from kubecast.planning.rule import Rule


def policy_for(origin: Origin, cluster: str, before: Policy | None, fleet: Fleet) -> Policy | None:
    rule = fleet.rule(origin)
    if rule is UNKNOWN:
        return before
    if rule is not None:
        return _of_rule(rule, cluster, before, fleet)
    departed = fleet.view(origin.cluster).departed.get(origin)
    last = _of_rule(departed, cluster, before, fleet) if departed else before
    if last and last.suspended:
        return replace(last, removal=dict.fromkeys(Cause, Action.ORPHAN))
    return last


def _of_rule(rule: Rule, cluster: str, before: Policy | None, fleet: Fleet) -> Policy | None:
    policy = rule.policy
    if policy is None:
        return before
    if rule.error:
        # The old copies are still placed. A broken edit may stop writes to them, never start any.
        old = before or replace(policy, adoption=None)
        mode = old.mode if policy.mode is Mode.SYNC else policy.mode
        return replace(old, mode=mode, suspended=policy.suspended, removal=policy.removal)
    if policy.adoption and rule.shape:
        return replace(policy, adoption=Adoption(_sources(rule.shape.body.kind, cluster, fleet)))
    return policy


def _sources(kind: Kind, cluster: str, fleet: Fleet) -> tuple[SourceFilter, ...]:
    """What the hub's rules, and this cluster's, read of a kind here.

    An adopted source would stop being one, and its own copies would be withdrawn.
    """
    homes = dict.fromkeys((fleet.hub, cluster))
    return tuple(
        SourceFilter(scope.sources, scope.where_text)
        for home in homes
        for _, rule in sorted(fleet.view(home).rules.items())
        if (scope := rule.scope)
        and (scope.sources.type.group, scope.sources.kind) == (kind.group, kind.kind)
        and selects_cluster(scope.source_clusters, home, cluster, fleet) is not False
    )
