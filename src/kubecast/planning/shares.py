"""One cluster's share of a rule's status: what is wanted, set against what its applier reports."""

from collections.abc import Iterator

from kubecast.model.errors import Reason
from kubecast.model.objects import Origin, Target
from kubecast.model.records.commands import Assignment
from kubecast.model.records.control import RuleShare
from kubecast.model.status import Failure, gravest
from kubecast.planning.cluster_plan import ClusterPlan
from kubecast.planning.fleet import Fleet
from kubecast.planning.links import selects_cluster
from kubecast.planning.routes import Route
from kubecast.planning.rule import Rule
from kubecast.planning.verdicts import Hold


class _Tally:
    def __init__(self) -> None:
        self.desired = self.synced = self.failed = 0
        self.failures: list[Failure] = []
        self.behind = False

    def add(self, failure: Failure, *, targets: int, placed: int = 0) -> None:
        """Count targets that something keeps from their copy. `placed` of them are counted."""
        self.failures.append(failure)
        self.desired += max(targets - placed, 0)
        if failure.reason.is_failure:
            self.failed += targets


def share_of(plan: ClusterPlan, route: Route, incarnation: str = "") -> RuleShare | None:
    """None where the rule has nothing to do with this cluster."""
    rule, cluster = route.rule, plan.cluster
    at_home = rule.id.cluster == cluster
    if not (at_home or rule.id in plan.intent.by_rule or _targets(rule, cluster, plan.fleet)):
        return None
    tally = _Tally()
    tally.failures += route.failures
    _count_placements(plan, rule.id, tally)
    _count_troubles(plan, route, tally)
    _count_unplaced(plan, rule.id, tally)
    for edit, count in plan.held.get(rule.id, {}).items():
        message = (
            f"an edit would delete {count} copies, over the limit of {rule.deletion_limit}: "
            f"undo it, or run `kubecast approve {edit}`"
        )
        tally.failures.append(Failure(Reason.DELETIONS_HELD, message, cluster))
    others = [n for n in plan.fleet.member_names() if n != cluster] if at_home else []
    expects = sorted(name for name in others if _targets(rule, name, plan.fleet))
    if at_home:
        tally.failures += _fleet_failures(rule, expects, plan.fleet)
    if tally.behind and not any(f.reason is Reason.PROGRESSING for f in tally.failures):
        tally.failures.append(Failure(Reason.PROGRESSING, "changes are on their way", cluster))
    failed = min(tally.failed, tally.desired)
    return RuleShare(
        rule.id,
        rule.uid,
        rule.generation,
        cluster,
        incarnation,
        desired=tally.desired,
        synced=min(tally.synced, tally.desired - failed),
        failed=failed,
        failures=gravest(tally.failures),
        expects=tuple(expects) if cluster == plan.fleet.hub else (),
    )


def _count_placements(plan: ClusterPlan, rule: Origin, tally: _Tally) -> None:
    intent, behind = plan.intent, False
    for content in intent.contents_of(rule):
        placed = len(intent.placed.get(content, ()))
        tally.desired += placed
        outcome = plan.outcomes.get(content)
        if outcome and outcome.revision >= intent.revision(content, rule):
            tally.synced += min(outcome.synced, placed)
            tally.failed += min(outcome.failed, placed)
            # A retired cluster's last words are about targets that are no longer wanted.
            if placed or plan.cluster not in plan.fleet.silent:
                tally.failures += outcome.failures
            behind = behind or not outcome.synced == outcome.placed == placed
        else:
            behind = behind or placed > 0
        behind = behind or content in intent.withdrawn
    tally.behind = behind or rule in plan.unclaimed


def _count_troubles(plan: ClusterPlan, route: Route, tally: _Tally) -> None:
    """Sources that fail to render, and namespaces that are awaited."""
    kept: dict[Origin, list[str]] = {}
    for target in plan.unclaimed.get(route.rule.id, ()):
        assignment = plan.intent.assignments[target]
        if target in plan.intent.placed.get(assignment.content, ()):
            kept.setdefault(assignment.source, []).append(target.namespace)
    for source, unit in plan.claims.troubled[route.rule.id].items():
        namespaces = set(kept.get(source, ()))
        if isinstance(unit.plan.blanket, Hold):
            tally.add(unit.plan.blanket.failure, targets=len(namespaces), placed=len(namespaces))
        for namespace, failure in unit.failures.items():
            tally.add(failure, targets=1, placed=namespace in namespaces)


def _count_unplaced(plan: ClusterPlan, rule: Origin, tally: _Tally) -> None:
    """Claims that lost to another, or wait for their turn."""
    disputed = {**plan.claims.contested, **plan.backlog, **plan.in_line}
    for targets in plan.unclaimed.values():
        disputed.update(targets)
    for target in disputed:
        holder = plan.incumbent(target) or _suspended_withdrawal(plan, target)
        for pair in plan.claims.by_target.get(target, ()):
            if pair[0] != rule or (holder and pair == (holder.rule, holder.source)):
                continue
            if holder is None:
                tally.desired += 1
                tally.behind = True
            else:
                message = f"it is the copy of {holder.source} by the rule {holder.rule.name}"
                tally.add(Failure(Reason.CONFLICT, message, plan.cluster, str(target)), targets=1)


def _suspended_withdrawal(plan: ClusterPlan, target: Target) -> Assignment | None:
    """A claim that is in line behind one waits for a person, and not for the applier."""
    pending = plan.intent.assignments.get(target) if target in plan.in_line else None
    policy = plan.intent.policies.get(pending.rule) if pending else None
    return pending if policy and policy.suspended else None


def _targets(rule: Rule, cluster: str, fleet: Fleet) -> bool:
    if rule.scope is None:
        return False
    selection = rule.scope.target_clusters
    if selection is None:
        selection = rule.scope.source_clusters
    return selects_cluster(selection, rule.id.cluster, cluster, fleet) is True


def _fleet_failures(rule: Rule, targets: list[str], fleet: Fleet) -> Iterator[Failure]:
    """What only the rule's own cluster reports, since no other can be counted on to."""
    home = rule.id.cluster
    if home != fleet.hub:
        message = (
            f"a rule in {home} may write only there: only the hub's rules reach other clusters"
        )
        yield from (Failure(Reason.FORBIDDEN, message, cluster) for cluster in targets)
    sources = rule.scope.source_clusters if rule.scope else None
    involved = {*targets, home} if _targets(rule, home, fleet) else set(targets)
    for cluster, problem in fleet.silent.items():
        if cluster in involved or selects_cluster(sources, home, cluster, fleet) is True:
            yield Failure(Reason.CLUSTER_STALE, problem, cluster)
