"""A bad rule or a bad record is reported, deletes nothing, and stops nothing else."""

import pytest

from kubecast.log.interface import Message
from tests.e2e.probes import Topic, log_lines
from tests.support.fleet import ApiError
from tests.support.scene import RBAC, a_config_map, an_object, named
from tests.support.waiting import eventually


def template(text):
    return {"transform": {"template": {"data": {"value": text}}}}


@pytest.mark.parametrize(
    ("field", "spec"),
    [
        ("spec.mode", {"mode": "Mirror"}),
        ("spec.deletionLimit", {"deletionLimit": -1}),
        ("spec.ignorePaths", {"ignorePaths": ["spec.replicas"]}),
        ("spec.to.namespaces.hierarchy", {"to": {"namespaces": {"hierarchy": "Cousins"}}}),
        ("spec.transform.patch", {"transform": {"patch": [{"op": "move", "path": "/a"}]}}),
    ],
)
def test_the_crd_refuses_what_its_schema_can_tell(scene, field, spec):
    with pytest.raises(ApiError) as caught:
        scene.rule(from_={"namespaces": named("none")}, **spec)

    assert field in caught.value.message


@pytest.mark.parametrize(
    ("reason", "field", "edit"),
    [
        ("InvalidRule", "spec.from.where", {"from_": {"where": "source.data =="}}),
        ("InvalidRule", "spec.to.name", {"to": {"name": "{{ source.metadata.name | shuffle }}"}}),
        ("InvalidRule", "spec.transform.template", template("{% if %}")),
        ("RenderFailed", "spec.from.where", {"from_": {"where": "abs(source.data.colour)"}}),
        ("RenderFailed", "spec.to.name", {"to": {"name": "{{ source.data.missing }}"}}),
        (
            "RenderFailed",
            "spec.to.namespaces.expression",
            {"to": {"namespaces": {"expression": "source.data"}}},
        ),
    ],
)
def test_a_broken_edit_names_its_field_and_keeps_the_copies(scene, reason, field, edit):
    source = scene.put(a_config_map())
    rule = scene.rule(to={"clusters": named("east"), "namespaces": named(scene.home)})
    rule.wait_until_ready(1)
    good = rule.get()["spec"]

    with scene.untouched(source.at("east")):
        rule.edit(**edit)
        rule.wait_for_reason(reason, field)
        source.set(colour="blue")

    rule.patch([{"op": "replace", "path": "/spec", "value": good}])
    source.at("east").wait_for_data({"colour": "blue"})


def test_a_broken_rule_still_loses_a_namespace_that_it_no_longer_selects(scene):
    source = scene.put(a_config_map())
    kept, lost = scene.tagged_namespaces(2)
    rule = scene.rule(to=scene.to_tagged())
    rule.wait_until_ready(2)
    rule.edit(**template("{{ source.data.missing }}"))
    rule.wait_for_reason("RenderFailed")

    lost.label(scene.untag)

    source.at("east", lost.name).wait_until_gone()
    assert source.at("east", kept.name).get()


def test_target_namespaces_are_invalid_for_a_cluster_scoped_copy(scene):
    source = scene.put(an_object((RBAC, "ClusterRole"), scene.name("wide")), "hub", "")

    scene.rule_for(source, to=scene.to_tagged()).wait_for_reason(
        "InvalidRule", "spec.to.namespaces"
    )

    assert source.at("east").get() is None


RUNAWAYS = {
    "TooManySteps": "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    "TooLarge": "{% set n = namespace(s=source.data.colour) %}"
    "{% for _ in range(64) %}{% set n.s = n.s ~ n.s %}{% endfor %}{{ n.s }}",
    "TooDeep": "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
}


@pytest.mark.parametrize("limit", RUNAWAYS)
def test_a_template_without_end_is_stopped_while_other_rules_go_on(scene, limit):
    source = scene.put(a_config_map())
    runaway = scene.rule(to={"clusters": named("east"), "name": "no"}, **template(RUNAWAYS[limit]))
    scene.rule()

    runaway.wait_for_reason("RenderFailed", limit, desired=1, failed=1)
    source.set(colour="blue")

    source.at("east").wait_for_data({"colour": "blue"})
    assert source.at("east", name="no").get() is None


@pytest.mark.parametrize(
    ("stream", "cluster", "readers"),
    [
        ("events", "hub", ["planner-0", "planner-1"]),
        ("commands", "east", ["applier-east"]),
        ("control", "hub", ["watcher-hub"]),
        ("status", "east", ["planner-0", "planner-1"]),
    ],
)
def test_garbage_in_a_topic_is_reported_and_changes_no_copy(
    scene, planted, stream, cluster, readers
):
    fleet = scene.fleet
    topic = Topic(fleet, stream, cluster)
    source = scene.put(a_config_map())
    rule = scene.rule()
    rule.wait_until_ready(1)
    # Under a key of its own, and over each record that this rule led to, a tombstone included.
    keys = [key.encode() for key in dict.fromkeys([scene.name("stray"), *topic.written()])]
    assert len(keys) > 1
    bodies = [(b"\xff\x00 not JSON", False), (b'{"specversion": "1.0"}', False), (b"", True)]
    garbage = [Message(key, *body) for body in bodies for key in keys]

    with scene.untouched(source.at("east")):
        first = topic.append(garbage) - len(garbage) + 1
        planted.update((topic.name, first + index) for index in range(len(garbage)))
        report = {"event": "record_unreadable", "topic": topic.name, "offset": first}
        eventually(lambda: any(log_lines(fleet, reader, **report) for reader in readers))

    source.set(colour="blue")
    source.at("east").wait_for_data({"colour": "blue"})
    rule.wait_until_ready(1)
