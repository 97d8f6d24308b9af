"""The log on Apache Kafka.

It uses aiokafka's connections, protocol and record codecs, and not its producer and consumer. Those
ask brokers to create any topic that they miss, cannot see a topic's id, retry without end, and do
work for every topic on each fetch and each change of assignment.
"""

from kubecast.log.kafka.log import KafkaLog

__all__ = ["KafkaLog"]
