"""What outlasts the audit window: on a fleet of its own, whose topics Kafka compacts at once."""

import pytest

from tests.support.waiting import eventually

FORGETFUL = {"clusters": ["hub", "east"], "settings": {"KUBECAST_AUDIT_WINDOW": "5s"}}
CHURNED = ("kubecast.events.hub", "kubecast.commands.east")

pytestmark = [
    pytest.mark.chaos,
    pytest.mark.parametrize("monitored_fleet", [FORGETFUL], indirect=True, ids=["5s"]),
]


def test_what_is_deleted_while_a_cluster_is_away_is_withdrawn_when_it_returns(rig):
    to_east, from_east = rig.workload(), rig.workload(home="east", targets=["hub"])
    away = ("watcher-east", "applier-east")

    with to_east.churning(turnover=False):
        rig.freeze(*away)
        for workload in (to_east, from_east):
            workload.delete("doomed")
        for workload in (to_east, from_east):
            assert "east" in workload.await_reason("ClusterStale")
        assert to_east.clusters_with("doomed") == {"east"}
        assert from_east.clusters_with("doomed") == {"hub"}
        rig.thaw(*away)

    rig.settle()
    assert rig.said("applier-east", "topic_read_again")


def test_every_service_and_kafka_restart_on_compacted_topics_and_write_no_copy(rig):
    workload = rig.workload()
    doomed = f"{workload.name}-doomed".encode()

    def mentions_doomed(topic):
        return any(doomed in entry.key for entry in rig.broker.entries(topic))

    assert all(map(mentions_doomed, CHURNED))
    with workload.churning():
        # A new epoch makes the very first record of each topic obsolete.
        rig.restart("watcher-hub", *rig.planners)
        workload.delete("doomed")
        eventually(lambda: not any(map(mentions_doomed, CHURNED)), 60)
        eventually(lambda: all(rig.broker.entries(topic)[0].offset > 0 for topic in CHURNED))
    eventually(workload.is_settled)
    before = rig.secret_writes()

    rig.stop(*rig.services, "kafka")
    rig.start("kafka", *rig.services)
    workload.await_flow()
    rig.settle()

    assert rig.secret_writes() - before == 1 + len(workload.places("probe"))
    # Readers take a start above 0 for a head that was cut off.
    assert [rig.broker.extent(topic).start for topic in CHURNED] == [0, 0]
