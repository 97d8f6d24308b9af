"""Processes that are killed, stopped or frozen."""

import pytest

from tests.support.waiting import eventually


def test_no_change_is_lost_when_each_service_is_killed_under_churn(rig):
    workload = rig.workload()
    planner = rig.await_balance()["west"]

    with workload.churning():
        for name in ("watcher-hub", "applier-east", planner):
            rig.kill(name)
            workload.write(f"made-without-{name}")
            rig.start(name)
            workload.await_flow()

    rig.settle()
    for holder in ("watcher-hub", "applier-east"):
        assert rig.said(holder, "lease_acquired")
        assert not rig.said(holder, "standing_by"), "it waited for a Lease that was its own"


def test_drift_is_repaired_while_kafka_is_dead_and_every_service_says_so_and_recovers(rig):
    workload = rig.workload()

    with workload.churning():
        rig.kill("kafka")
        for service in rig.services:
            rig.await_said(service, "log_unreachable", rig.sandbox.kafka)
        workload.delete("doomed")
        damaged = workload.tamper_with("east")
        eventually(lambda: all(map(workload.is_intact, damaged)))
        rig.start("kafka")
        workload.await_flow()

    rig.settle()
    for service in rig.services:
        rig.await_said(service, "log_reachable")


def test_a_rebalance_and_a_restart_of_every_service_write_no_copy(rig):
    workload = rig.workload()
    rig.await_balance()
    before = rig.secret_writes()

    # Each change shows that the fleet is at work again, and costs one write for each object.
    rig.stop("planner-0")
    workload.await_flow()
    rig.restart(*rig.services)
    workload.await_flow()
    rig.await_balance()
    rig.settle()

    assert rig.secret_writes() - before == 2 * (1 + len(workload.places("probe")))


@pytest.mark.chaos
def test_standbys_take_over_from_a_frozen_watcher_and_applier_which_wake_to_do_no_harm(rig):
    workload = rig.workload()
    holders = ("watcher-hub", "applier-east")
    standbys = [rig.start_replica(holder) for holder in holders]
    for standby in standbys:
        rig.await_said(standby, "standing_by")

    # No turnover: nothing can fence a create that was already on its way when its sender froze.
    with workload.churning(turnover=False):
        rig.freeze(*holders)
        workload.delete("doomed")
        workload.await_flow()
        rig.report("served again", rig.since_fault_s())
        eventually(lambda: not workload.clusters_with("doomed"))
        rig.thaw(*holders)
        for holder in holders:
            rig.await_said(holder, "standing_by")
        workload.await_flow()

    rig.settle()
    assert all(len(rig.said(standby, "lease_acquired")) == 1 for standby in standbys)
