"""What an operator can do to the sandbox's Kafka, as plain calls."""

import asyncio
from contextlib import contextmanager

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from kubecast.log.kafka import KafkaLog
from tests.support.waiting import eventually

_SET_ON_THE_TOPIC = 1


class Broker:
    def __init__(self, address):
        self._address = address

    def delete(self, topic):
        self._with_log(lambda log: log.delete(topic))

    def extent(self, topic):
        return self._with_log(lambda log: log.extents([topic])).get(topic)

    def entries(self, topic):
        async def read(log):
            extent = (await log.extents([topic]))[topic]
            reader, entries, position = log.reader(), [], extent.start
            reader.follow(topic, position)
            while position < extent.end:
                for batch in await reader.poll():
                    entries += batch.entries
                    position = batch.position
            return entries

        return self._with_log(read)

    def cut_head(self, topic, *, before):
        cut = {TopicPartition(topic, 0): RecordsToDelete(before)}
        # Kafka deletes no records of a topic that is only compacted.
        with self.configured(topic, {"cleanup.policy": "compact,delete"}):
            self._with_admin(lambda admin: admin.delete_records(cut))

    @contextmanager
    def configured(self, topic, changes):
        before = self._settings(topic)
        self._replace_settings(topic, before | changes)
        try:
            yield
        finally:
            self._replace_settings(topic, before)

    def _settings(self, topic):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        [response] = self._with_admin(lambda admin: admin.describe_configs([resource]))
        [(*_, entries)] = response.resources
        return {key: value for key, value, _, source, *_ in entries if source == _SET_ON_THE_TOPIC}

    def _replace_settings(self, topic, settings):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, settings)
        self._with_admin(lambda admin: admin.alter_configs([resource]))
        eventually(lambda: self._settings(topic) == settings)

    def _with_log(self, call):
        async def run():
            log = KafkaLog(self._address, client_id="chaos")
            try:
                return await call(log)
            finally:
                await log.close()

        return asyncio.run(run())

    def _with_admin(self, call):
        async def run():
            admin = AIOKafkaAdminClient(bootstrap_servers=self._address)
            try:
                await admin.start()
                return await call(admin)
            finally:
                await admin.close()

        return asyncio.run(run())
