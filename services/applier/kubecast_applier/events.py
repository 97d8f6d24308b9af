"""Kubernetes Events for rules that fail. They are a courtesy: the status is the record."""

import asyncio
from collections.abc import Callable

import structlog

from kubecast.kube.api import Api, ApiError
from kubecast.model.errors import Reason
from kubecast.model.objects import Object, name_of
from kubecast.model.requests import digest
from kubecast.model.rule import RuleStatus
from kubecast.model.times import rfc3339

logger = structlog.get_logger()

SAME_REASON_EVERY_S = 300.0  # for one generation of one rule
BURST, ONE_MORE_EVERY_S = 25, 2.0  # for all rules together

# Events about cluster-scoped objects live in this namespace.
_PATH = "/api/v1/namespaces/default/events"


class Events:
    def __init__(self, api: Api, now: Callable[[], float]) -> None:
        self._api = api
        self._now = now
        self._sent: dict[tuple[str, int, Reason], float] = {}
        self._full_at_s = 0.0  # when the allowance will be whole again

    async def report(self, rule: Object, status: RuleStatus) -> None:
        now_s = asyncio.get_running_loop().time()
        self._sent = {k: at for k, at in self._sent.items() if now_s - at < SAME_REASON_EVERY_S}
        for failure in status.failures:
            key = (rule["metadata"]["uid"], status.observed_generation, failure.reason)
            if key in self._sent or self._full_at_s - now_s > (BURST - 1) * ONE_MORE_EVERY_S:
                continue
            self._sent[key] = now_s
            self._full_at_s = max(self._full_at_s, now_s) + ONE_MORE_EVERY_S
            try:
                await self._api.request(
                    "POST", _PATH, body=self._event(rule, failure.reason, str(failure))
                )
            except ApiError as error:
                logger.warning("event_not_written", rule=name_of(rule), cause=str(error))

    def _event(self, rule: Object, reason: Reason, message: str) -> Object:
        now, uid = self._now(), rule["metadata"]["uid"]
        about = {key: rule[key] for key in ("apiVersion", "kind")}
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{name_of(rule)[:200].rstrip('.-')}.{digest(uid, reason, now)}"},
            "involvedObject": {**about, "name": name_of(rule), "uid": uid},
            "type": "Warning",
            "reason": reason.value,
            "message": message[:1024],
            "source": {"component": "kubecast"},
            "firstTimestamp": rfc3339(now),
            "lastTimestamp": rfc3339(now),
            "count": 1,
        }
