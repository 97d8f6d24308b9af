"""How an applier learns of the copies that are there, when it first needs a kind."""

from tests.simulation.lone_applier import with_applier


def lists(applier):
    reads = (each for each in applier.requests if "labelSelector" in each.params)
    return ["cached" if each.params.get("resourceVersion") == "0" else "whole" for each in reads]


@with_applier
async def test_a_kinds_first_copy_waits_for_no_search_of_its_objects(applier):
    applier.create("other")

    await applier.place({"a": "YQ=="})

    assert lists(applier) == ["cached"]
    assert applier.get()["data"] == {"a": "YQ=="}


@with_applier
async def test_copies_that_are_on_record_are_not_asked_of_the_cache(applier):
    await applier.place({"a": "YQ=="})

    await applier.restart(reported=True)

    assert (lists(applier), applier.writes) == (["whole"], [])


@with_applier
async def test_copies_that_are_not_on_record_are_listed_all_the_same(applier):
    await applier.place({"a": "YQ=="})

    await applier.restart()

    assert (lists(applier), applier.writes) == (["cached", "whole"], [])
