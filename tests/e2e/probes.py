"""Ways to see what the services did: in Kafka, in their logs, and by an API server's counters."""

import asyncio
import json
import re

from kubecast.log.kafka import KafkaLog
from kubecast.log.topics import Topics

WRITES = ("POST", "PUT", "PATCH", "APPLY")


class Topic:
    """One of the sandbox's topics, from the moment that this is made."""

    def __init__(self, fleet, stream, cluster):
        self.name = Topics().name(stream, cluster)
        self._broker = fleet.sandbox.kafka
        self._start = self._run(self._end)

    def written(self):
        """The key of each record since then."""
        return self._run(self._keys)

    def append(self, messages):
        """Gives the last one's offset."""
        return self._run(lambda log: log.append(self.name, messages))

    async def _end(self, log):
        return (await log.extents([self.name]))[self.name].end

    async def _keys(self, log):
        keys, position, end = [], self._start, await self._end(log)
        reader = log.reader()
        try:
            reader.follow(self.name, position)
            while position < end:
                for batch in await reader.poll():
                    keys += [entry.key.decode(errors="replace") for entry in batch.entries]
                    position = batch.position
        finally:
            await reader.close()
        return keys

    def _run(self, work):
        async def connected():
            log = KafkaLog(self._broker, client_id="tests")
            try:
                async with asyncio.timeout(60):
                    return await work(log)
            finally:
                await log.close()

        return asyncio.run(connected())


def log_lines(fleet, process, **fields):
    """A service's lines that have these fields."""
    whole_lines = fleet.log(process).split("\n")[:-1]
    lines = (json.loads(line) for line in whole_lines if line.startswith("{"))
    return [line for line in lines if fields.items() <= line.items()]


def requests_served(cluster, resources, verbs):
    """How many such requests, by resource, an API server has answered. Dry runs do not count."""
    counts = dict.fromkeys(resources, 0)
    metrics = cluster.request("GET", "/metrics")
    for text, number in re.findall(r"^apiserver_request_total\{(.*)\} (\d+)$", metrics, re.M):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        is_plain = not labels["dry_run"] and not labels["subresource"]
        if is_plain and labels["resource"] in counts and labels["verb"] in verbs:
            counts[labels["resource"]] += int(number)
    return counts


def events_about(fleet, rule):
    events = fleet[rule.cluster].list("v1", "Event", "default")
    return [event for event in events if event["involvedObject"]["name"] == rule.name]
