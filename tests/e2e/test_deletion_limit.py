"""An edit that would delete too many copies is held until `kubecast approve` names it."""

import json
import re

import pytest

from tests.support.scene import a_config_map, labelled, named

NONE_OF_THEM = {"namespaces": {"exclude": ["team*"]}}
ALL_OF_THEM = {"namespaces": {"exclude": None}}


@pytest.fixture
def source(scene):
    return scene.put(a_config_map())


@pytest.fixture
def copies(scene, source):
    return [source.at("east", team.name) for team in scene.tagged_namespaces(3)]


@pytest.fixture
def rule(scene, copies):
    """It has three copies in east, and a limit of two."""
    scene.member("east").label(scene.tag)
    to = {"clusters": labelled(scene.tag), "namespaces": labelled(scene.tag)}
    rule = scene.rule(to=to, deletionLimit=2)
    rule.wait_until_ready(3)
    return rule


def hold_of(rule):
    (failure,) = rule.wait_for_reason("DeletionsHeld", "delete 3 copies")["failures"]
    return re.search(r"kubecast approve (\w+)", failure["message"])[1]


def wait_until_all_gone(copies):
    for copy in copies:
        copy.wait_until_gone()


def test_a_rule_edit_is_held_listed_and_released_by_its_name(scene, rule, copies):
    with scene.untouched(*copies):
        rule.edit(to=NONE_OF_THEM)
        hold = hold_of(rule)
        held = json.loads(scene.fleet.kubecast("approve", "-o", "json").stdout)["held"]
    assert [(h["cluster"], h["count"]) for h in held if h["id"] == hold] == [("east", 3)]

    scene.fleet.kubecast("approve", hold)

    rule.wait_until_ready(0)
    wait_until_all_gone(copies)


def test_a_cluster_edit_is_held_and_its_approval_does_not_cover_the_next(scene, rule, copies):
    east = scene.member("east")
    with scene.untouched(*copies):
        east.label(scene.untag)
        hold = hold_of(rule)

    scene.fleet.kubecast("approve", hold)

    wait_until_all_gone(copies)
    east.label(scene.tag)
    rule.wait_until_ready(3)
    with scene.untouched(*copies):
        east.label(scene.untag)
        hold_of(rule)


def test_undoing_an_edit_deletes_nothing_and_leaves_nothing_to_approve(scene, source, rule, copies):
    with scene.untouched(*copies):
        rule.edit(to=NONE_OF_THEM)
        hold = hold_of(rule)
        rule.edit(to=ALL_OF_THEM)
        rule.wait_until_ready(3)
        late = scene.fleet.kubecast("approve", hold, check=False)
        rule.edit(to=NONE_OF_THEM)
        hold_of(rule)
        rule.edit(to=ALL_OF_THEM)

    assert late.returncode == 1
    assert "nothing is held" in late.stderr
    source.set(colour="blue")
    for copy in copies:
        copy.wait_for_data({"colour": "blue"})


def test_the_limit_counts_what_would_go_and_not_the_change_in_the_total(scene, rule, copies):
    others = [scene.namespace(f"other{n}").name for n in range(3)]

    with scene.untouched(*copies):
        rule.edit(to={"namespaces": {"selector": None, **named(*others)}})
        hold_of(rule)
        for namespace in others:
            copies[0].at(namespace=namespace).wait()


def test_an_edit_that_deletes_just_as_many_as_the_limit_is_not_held(rule, copies):
    rule.edit(to={"namespaces": named(copies[0].namespace)})

    rule.wait_until_ready(1)
    assert [bool(copy.get()) for copy in copies] == [True, False, False]


@pytest.mark.parametrize("during_a_hold", [False, True])
@pytest.mark.parametrize("deleted", ["source", "rule"])
def test_deleting_the_source_or_the_rule_is_not_held(source, rule, copies, deleted, during_a_hold):
    if during_a_hold:
        rule.edit(to=NONE_OF_THEM)
        hold_of(rule)

    {"source": source, "rule": rule}[deleted].delete()

    wait_until_all_gone(copies)
