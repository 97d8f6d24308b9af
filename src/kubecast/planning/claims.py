"""Every claim on one cluster, kept current at the cost of what each change affects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kubecast.model.objects import NAMESPACE, Origin, Target
from kubecast.model.requests import home_namespace
from kubecast.model.status import Failure
from kubecast.planning.fleet import Fleet
from kubecast.planning.plan import SourcePlan
from kubecast.planning.routes import Route, route_of
from kubecast.planning.rule import Rule
from kubecast.planning.verdicts import Claim, Hold

Pair = tuple[Origin, Origin]  # a rule and a source


@dataclass(slots=True)
class Unit:
    """One source under one rule, with its verdicts by target namespace."""

    plan: SourcePlan
    claims: dict[str, Claim] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)


@dataclass(slots=True)
class Touched:
    """What a refresh may have changed. Dicts stand for sets, since order must be repeatable."""

    targets: dict[Target, None] = field(default_factory=dict)
    pairs: dict[Pair, None] = field(default_factory=dict)
    namespaces: dict[str, None] = field(default_factory=dict)
    rules: dict[Origin, None] = field(default_factory=dict)  # any of the above is theirs


class Claims:
    def __init__(self, cluster: str, fleet: Fleet) -> None:
        self.routes: dict[Origin, Route] = {}
        self.units: defaultdict[Origin, dict[Origin, Unit]] = defaultdict(dict)  # by rule, source
        self.by_target: dict[Target, dict[Pair, Claim]] = {}
        self.contested: dict[Target, None] = {}
        self.troubled: defaultdict[Origin, dict[Origin, Unit]] = defaultdict(dict)
        self._cluster = cluster
        self._fleet = fleet
        self._by_home: defaultdict[tuple[str, str], dict[Pair, None]] = defaultdict(dict)
        self._stale_sources: dict[Origin, None] = {}
        self._stale_routes: dict[Origin, None] = {}
        self._routes_in_doubt = True

    def object_changed(self, origin: Origin) -> None:
        self._stale_sources[origin] = None

    def settings_changed(self) -> None:
        """A rule, a Cluster or a mark changed. Only routes that turn out to differ are planned."""
        self._routes_in_doubt = True

    def update_routes(self) -> bool:
        """Gives whether they were looked at. This is cheap, and says which clusters are needed."""
        if not self._routes_in_doubt:
            return False
        self._routes_in_doubt = False
        homes = dict.fromkeys((self._fleet.hub, self._cluster))
        known = [self._fleet.rule(id_) for home in homes for id_ in self._fleet.view(home).rules]
        routes = {
            r.id: route_of(r, self._cluster, self._fleet) for r in known if isinstance(r, Rule)
        }
        for rule in {**self.routes, **routes}:
            if rule not in routes:
                del self.routes[rule]
            elif routes[rule] != self.routes.get(rule):
                self.routes[rule] = routes[rule]
            else:
                continue
            self._stale_routes[rule] = None
        return True

    def refresh(self) -> Touched:
        touched = Touched()
        rules, self._stale_routes = self._stale_routes, {}
        sources, self._stale_sources = self._stale_sources, {}
        for rule, route in self.routes.items():
            if route.fuse.runaways and any(map(route.admits, sources)):
                # The change may be the cure, and then the sources that were not tried must be.
                rules |= {rule: None} if route.fuse.blown else {}
                route.fuse.runaways = 0
        for rule in rules:
            touched.rules[rule] = None
            offered = self.routes[rule].sources(self._fleet) if rule in self.routes else ()
            touched.pairs.update({(rule, source): None for source in (*self.units[rule], *offered)})
        for source in sources:
            touched.pairs.update(dict.fromkeys(self._pairs_reading(source)))
            if source.type == NAMESPACE and source.cluster == self._cluster:
                touched.namespaces[source.name] = None
        for pair in touched.pairs:
            self._plan(pair, touched)
        if touched.namespaces:
            self._plan_namespaces(touched)
        for rule in rules.keys() - self.routes.keys():
            self.units.pop(rule, None)
            self.troubled.pop(rule, None)
        return touched

    def plan_for(self, route: Route, source: Origin) -> SourcePlan | None:
        if unit := self.units[route.rule.id].get(source):
            return unit.plan
        scope = route.rule.scope
        return SourcePlan(route, scope, source, self._fleet) if scope else None

    def _pairs_reading(self, source: Origin) -> Iterator[Pair]:
        yield from ((rule, source) for rule, route in self.routes.items() if route.admits(source))
        if source.type == NAMESPACE:
            yield from self._by_home.get((source.cluster, source.name), ())

    def _plan(self, pair: Pair, touched: Touched) -> None:
        rule, source = pair
        home = (source.cluster, home_namespace(source.type, source.namespace, source.name))
        touched.rules[rule] = None
        if before := self.units[rule].pop(source, None):
            for claim in before.claims.values():
                self._drop(pair, claim, touched)
            self.troubled[rule].pop(source, None)
            del self._by_home[home][pair]
            if not self._by_home[home]:
                del self._by_home[home]
        route = self.routes.get(rule)
        published = self._fleet.view(source.cluster).objects[source.type]
        if route and route.admits(source) and (source.namespace, source.name) in published:
            plan = self.plan_for(route, source)
            assert plan is not None
            unit = self.units[rule][source] = Unit(plan)
            self._by_home[home][pair] = None
            self._decide(pair, unit, plan.namespaces(), touched)

    def _plan_namespaces(self, touched: Touched) -> None:
        for rule in (rule for rule, route in self.routes.items() if route.namespaced is True):
            for source, unit in self.units[rule].items():
                if unit.plan.blanket is None and (rule, source) not in touched.pairs:
                    self._decide((rule, source), unit, touched.namespaces, touched)

    def _decide(self, pair: Pair, unit: Unit, namespaces: Iterable[str], touched: Touched) -> None:
        changed = False
        for namespace in namespaces:
            if before := unit.claims.pop(namespace, None):
                self._drop(pair, before, touched)
            failed = unit.failures.pop(namespace, None)
            verdict = unit.plan.decide(namespace)
            if isinstance(verdict, Claim):
                unit.claims[namespace] = verdict
                self._add(pair, verdict, touched)
            elif verdict.failure:
                unit.failures[namespace] = verdict.failure
            changed = changed or bool(before or failed) or namespace in unit.claims
        rule, source = pair
        if changed or unit.failures:
            touched.rules[rule] = None
        if unit.failures or isinstance(unit.plan.blanket, Hold):
            self.troubled[rule][source] = unit
        else:
            self.troubled[rule].pop(source, None)

    def _add(self, pair: Pair, claim: Claim, touched: Touched) -> None:
        target = claim.placement.target
        touched.targets[target] = None
        rivals = self.by_target.setdefault(target, {})
        rivals[pair] = claim
        if len(rivals) > 1:
            self.contested[target] = None

    def _drop(self, pair: Pair, claim: Claim, touched: Touched) -> None:
        target = claim.placement.target
        touched.targets[target] = None
        rivals = self.by_target[target]
        del rivals[pair]
        if len(rivals) == 1:
            del self.contested[target]
        elif not rivals:
            del self.by_target[target]
