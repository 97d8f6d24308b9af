"""The policy that one cluster's applier is given for a rule, also when that is broken or gone."""

from msgspec.structs import replace

from kubecast.model.objects import Origin
from kubecast.model.records.commands import Action, Cause, Policy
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
    policy, scope = rule.policy, rule.scope
    if policy is None:
        return before
    if rule.error or scope is None:
        # The old copies are still placed. A broken edit may stop writes to them, never start any.
        old = before or replace(policy, adoption=None)
        mode = old.mode if policy.mode is Mode.SYNC else policy.mode
        return replace(old, mode=mode, suspended=policy.suspended, removal=policy.removal)
    reads_here = selects_cluster(scope.source_clusters, rule.id.cluster, cluster, fleet)
    if policy.adoption and reads_here is not False:
        return replace(policy, adoption=replace(policy.adoption, sources=(scope.sources,)))
    return policy
