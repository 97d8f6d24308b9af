"""Writes the status of the rules and Clusters that live in this cluster, when it changes."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import NoReturn

import msgspec
import orjson
import structlog

from kubecast.kube.api import ApiError
from kubecast.kube.discovery import Discovery
from kubecast.kube.watching import Mirror
from kubecast.log.feed import Feed
from kubecast.model.cluster import CLUSTER
from kubecast.model.objects import Model, Object, name_of
from kubecast.model.records.control import RuleShare
from kubecast.model.records.heartbeats import ClusterReport, report_key
from kubecast.model.rule import REPLICATION_RULE
from kubecast.model.times import rfc3339
from kubecast.planning.rule_status import rule_status
from kubecast.runtime.heartbeats import BEAT_EVERY_S, SILENT_AFTER_S, Beat, Heartbeats
from kubecast.runtime.member import Member
from kubecast.tasks import Signal, keep_trying, run_together
from kubecast_applier.cluster_status import cluster_status
from kubecast_applier.events import Events

logger = structlog.get_logger()

# Not the manager of copies: that would make every rule look like one.
_AS_STATUS_WRITER = {"fieldManager": "kubecast-status"}
_WRITE_EVERY_S = 0.1
_RETRY_S = 2.0


class Statuses:
    def __init__(self, member: Member, control: Feed, before_write: Callable[[], None]) -> None:
        self._member = member
        self._control = control
        self._before_write = before_write
        self._events = Events(member.api, member.feeds.now)
        self._rules_changed, self._clusters_changed = Signal(), Signal()
        discovery = Discovery(member.api)
        self._rules = Mirror(member.api, discovery, REPLICATION_RULE, self._rules_changed.set)
        self._clusters = Mirror(member.api, discovery, CLUSTER, self._clusters_changed.set)
        self._reports: dict[str, tuple[ClusterReport, float]] = {}
        self._served: set[str] | None = None  # known only on the hub, which can open reports
        self._refused: dict[str, str] = {}

    async def run(self) -> NoReturn:
        await run_together(
            self._rules.run(), self._clusters.run(), self._keep_rules(), self._keep_clusters()
        )

    async def _keep_rules(self) -> NoReturn:
        shares = self._control.subscribe(self._rules_changed.set)
        try:
            while True:
                await self._rules_changed.wait(_RETRY_S if self._refused else None)
                shares.take()
                if self._control.loaded:
                    await self._write_rules()
                await asyncio.sleep(_WRITE_EVERY_S)
        finally:
            self._control.unsubscribe(shares)

    async def _write_rules(self) -> None:
        by_rule = defaultdict(list)
        for share in self._control.all(RuleShare):
            by_rule[share.rule.name].append(share)
        for name, rule in list(self._rules.objects.items()):
            now = rfc3339(self._member.feeds.now())
            status = rule_status(rule, self._member.cluster, by_rule[name], now, self._served)
            if await self._write(self._rules, rule, status):
                await self._events.report(rule, status)

    async def _keep_clusters(self) -> NoReturn:
        # Only the hub has Clusters, and no other cluster need read the whole fleet's heartbeats.
        while not self._clusters.objects:
            await self._clusters_changed.wait()
        clock = asyncio.get_running_loop().time
        started_s = clock()

        def hear(beat: Beat) -> None:
            if isinstance(report := beat.body, ClusterReport):
                self._reports[report.cluster] = (report, clock() - beat.age_s)
                self._clusters_changed.set()

        def sealed_for(key: str) -> str | None:
            return self._member.cluster if key.startswith(report_key("")) else None

        async def listen() -> None:
            await Heartbeats(self._member.feeds).listen(sealed_for, hear, lambda: None)

        async def write() -> None:
            while True:
                await self._clusters_changed.wait(BEAT_EVERY_S)
                since_s = clock() - 2 * SILENT_AFTER_S
                reports = {name: r for name, (r, at_s) in self._reports.items() if at_s > since_s}
                listened_enough = started_s < since_s
                if listened_enough and self._reports and self._served != reports.keys():
                    self._served = set(reports)
                    self._rules_changed.set()
                for name, cluster in list(self._clusters.objects.items()):
                    if name in reports or listened_enough:
                        now = rfc3339(self._member.feeds.now())
                        status = cluster_status(cluster, reports.get(name), now)
                        await self._write(self._clusters, cluster, status)
                await asyncio.sleep(_WRITE_EVERY_S)

        await run_together(keep_trying("heartbeats_unavailable", listen), write())

    async def _write(self, mirror: Mirror, obj: Object, status: Model) -> bool:
        """Gives whether it wrote."""
        wanted, name = orjson.loads(msgspec.json.encode(status)), name_of(obj)
        label = f"{obj['kind']}/{name}"
        refused = self._refused.pop(label, None)
        if wanted == obj.get("status") or mirror.resource is None:
            return False
        self._before_write()
        try:
            await self._member.api.request(
                "PUT",
                mirror.resource.path(name=name, subresource="status"),
                params=_AS_STATUS_WRITER,
                body={**obj, "status": wanted},
            )
        except ApiError as error:
            # After a 404 or a 409 the watch brings the news, and with it another try.
            if error.status not in (404, 409):
                self._refused[label] = str(error)
                if refused != str(error):
                    logger.warning("status_not_written", object=label, cause=str(error))
            return False
        return True
