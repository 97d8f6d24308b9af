"""A folder gives the same objects and faults whether or not a second process helps to parse it."""

import time
from contextlib import contextmanager

import pytest

from kubecast.git import parsing, reading
from tests.support.repositories import config_map, declared

ODD = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: odd, namespace: a}
spec: {z: 1.5, a: 9223372036854775807, big: 1e30, text: "é\\u2028", none: null, on: [yes]}
"""
FILES = {
    **{f"{name}.yaml": config_map(f"a/{name}") for name in "abcdef"},
    "w.yaml": "",
    "x.yaml": [config_map("a/local", {"config.kubernetes.io/local-config": "true"})] * 2,
    "y.yaml": declared("v1", "Secret", "a/s") | {"stringData": {"k": "v"}},
    "z.yaml": [config_map("a/y"), config_map("a/z")],
}


@pytest.fixture
def with_a_helper(monkeypatch):
    """From the call on, the last two fifths of the files wait for the helper's answers."""

    def start(answers):
        @contextmanager
        def awaited(files, **options):
            with parsing.parsing_ahead(files, **options) as ahead:
                deadline_s = time.monotonic() + 60
                while len(ahead) < answers and time.monotonic() < deadline_s:
                    time.sleep(0.01)
                assert len(ahead) == answers
                yield ahead

        monkeypatch.setattr(parsing, "HELPED_FROM_FILES", 1)
        monkeypatch.setattr(reading, "parsing_ahead", awaited)

    return start


def test_the_objects_are_the_same(render, with_a_helper):
    files = FILES | {"w.yaml": ODD}
    alone = render(files)

    with_a_helper(answers=4)

    assert repr(render(files)) == repr(alone)
    assert len(alone) == 10


@pytest.mark.parametrize("text", ["a: [", "apiVersion: v1\nkind: Secret\nmetadata: {name: a/b}"])
def test_the_faults_are_the_same(render, with_a_helper, text):
    files = FILES | {"y.yaml": text}
    alone = render(files, exits=1)

    with_a_helper(answers=2)

    assert render(files, exits=1) == alone
    assert "y.yaml:" in alone


def test_its_objects_count_towards_the_limit(render, with_a_helper, monkeypatch):
    monkeypatch.setattr(reading, "MAX_OBJECTS", 8)
    with_a_helper(answers=4)

    assert "z.yaml: the folder has over 8 objects" in render(FILES, exits=1)


def test_a_helper_that_cannot_start_is_not_missed(render, with_a_helper, monkeypatch):
    alone = render(FILES)
    monkeypatch.setattr("sys.executable", "/absent")

    with_a_helper(answers=0)

    assert render(FILES) == alone
