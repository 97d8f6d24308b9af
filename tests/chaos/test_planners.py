"""Clusters move between planners: soon, and no more of them than must."""

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.chaos


def planners_by_status(rig):
    return {cluster["name"]: cluster["planner"] for cluster in rig.kubecast("status")["clusters"]}


@pytest.mark.parametrize(
    ("fault", "remedy", "within_s"),
    [("stop", "start", 5), ("kill", "start", 20), ("freeze", "thaw", 20)],
)
def test_a_lost_planners_clusters_are_served_again_and_its_return_does_no_harm(
    rig, fault, remedy, within_s
):
    workload = rig.workload()
    planner = rig.await_balance()["east"]

    with workload.churning():
        getattr(rig, fault)(planner)
        workload.delete("doomed")
        workload.await_flow()
        rig.report("served again", served_after_s := rig.since_fault_s())
        getattr(rig, remedy)(planner)
        rig.await_balance()
        workload.await_flow()

    rig.settle()
    assert served_after_s <= within_s


def test_a_new_planner_moves_only_the_cluster_that_it_takes(rig):
    workload = rig.workload()
    before = rig.await_balance()
    eventually(lambda: planners_by_status(rig) == before)
    takings = {planner: rig.said(planner, "cluster_taken") for planner in rig.planners}
    writes = rig.secret_writes()

    rig.note_fault()
    newcomer = rig.start_replica("planner-0", "--identity", "newcomer")
    rig.await_said(newcomer, "cluster_taken")
    (taken,) = (line["cluster"] for line in rig.said(newcomer, "cluster_taken"))
    eventually(lambda: planners_by_status(rig) == before | {taken: "newcomer"})
    workload.await_flow()
    rig.settle()

    assert {planner: rig.said(planner, "cluster_taken") for planner in rig.planners} == takings
    assert rig.secret_writes() - writes == 1 + len(workload.places("probe"))
