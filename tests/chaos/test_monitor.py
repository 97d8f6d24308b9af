"""The monitor can fail: without that, the other tests here would show nothing."""

from base64 import b64encode

from tests.chaos.monitor import Breach
from tests.support.fleet import ref
from tests.support.waiting import eventually


def test_the_monitor_notices_each_kind_of_breach(rig):
    workload, east = rig.workload(), rig.fleet["east"]
    deleted, touched = workload.places("still", ["east"])
    set_back, _ = workload.places("probe", ["east"])
    revived, _ = workload.places("doomed", ["east"])
    oldest = {"data": {"counter": b64encode(b"0").decode()}}
    workload.delete("doomed")
    eventually(workload.is_settled)

    def at(place):
        return ref("v1", "Secret", place.name, place.namespace)

    east.delete(at(deleted))
    east.patch(at(touched), {"metadata": {"annotations": {"touched": "true"}}})
    east.patch(at(set_back), oldest)
    east.create(at(revived) | oldest)
    east.delete(at(revived))
    workload.await_flow()

    assert set(rig.monitor.take_breaches()) == {
        (Breach.DELETED, deleted),
        (Breach.NEEDLESS_WRITE, touched),
        (Breach.WENT_BACK, set_back),
        (Breach.REVIVED, revived),
    }
