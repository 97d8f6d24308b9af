"""A cluster that is not the one that was known is held until its operator approves."""

import shutil

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.chaos


def test_another_cluster_under_a_known_name_changes_no_copy_until_it_is_approved(rig):
    workload = rig.workload(home="west")
    # East plays the new west. It has all the sources but one, and one of them is newer.
    workload.home = rig.fleet["east"]
    for source in workload.sources - {"doomed"}:
        workload.put_back(source)
    before = workload.counters("probe")
    workload.write("probe")
    argv = rig.sandbox.command_line("watcher-east")
    kubeconfig = argv[argv.index("--kubeconfig") + 1]

    rig.stop("watcher-west")
    # In another namespace, so that it does not stand by for east's own watcher.
    flags = ("--kubeconfig", kubeconfig, "--context", "east", "--namespace", "default")
    rig.start_replica("watcher-west", *flags)
    message = workload.await_reason("ClusterStale")
    (hold,) = rig.await_holds()
    assert f"kubecast approve {hold['id']}" in message
    assert (hold["cluster"], "replaced" in hold["what"]) == ("west", True)
    assert workload.counters("probe") == before

    workload.accept_sources_as_they_are()
    rig.approve([hold])
    rig.settle()

    # The approval is used up: the first cluster is now the stranger.
    rig.stop_replicas()
    rig.start("watcher-west")
    workload.await_reason("ClusterStale")
    workload.home = rig.fleet["west"]
    workload.accept_sources_as_they_are()
    rig.approve(rig.await_holds())
    rig.settle()


def test_a_restored_etcd_sets_no_copy_back_until_it_is_approved(rig, tmp_path):
    workload = rig.workload()
    data, backup = rig.sandbox.folder / "etcd", tmp_path / "etcd"
    rig.freeze("etcd")
    shutil.copytree(data, backup)
    rig.thaw("etcd")
    workload.write("newer-than-the-backup")
    with workload.churning(turnover=False):
        workload.await_flow()
    rig.settle()

    # The clusters share this etcd, so the restore sets the copies back too.
    rig.monitor.stop()
    parts = [
        f"{part}-{c}" for part in ("apiserver", "controller-manager") for c in rig.fleet.clusters
    ]
    rig.kill(*parts, "etcd")
    shutil.rmtree(data)
    shutil.move(backup, data)
    rig.start("etcd", *parts)
    rig.monitor.start()

    assert "restore" in workload.await_reason("ClusterStale")
    eventually(lambda: not workload.differences())
    holds = rig.await_holds()
    assert all("restored" in hold["what"] for hold in holds)
    assert not workload.differences()

    workload.accept_sources_as_they_are()
    rig.approve(holds)
    rig.settle()
    assert not workload.clusters_with("newer-than-the-backup")
