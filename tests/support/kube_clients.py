"""Kubeconfigs for servers on loopback, whose token must show in no error."""

import pytest
import yaml

from kubecast.kube.api import ApiError


def a_kubeconfig(server="http://127.0.0.1:1", user=None, **cluster):
    return yaml.safe_dump(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "c", "user": user or {"token": "hunter2"}}],
        }
    )


async def failure(request):
    with pytest.raises(ApiError) as caught:
        await request
    assert "hunter2" not in repr(caught.value)
    assert caught.value.__context__ is None
    return caught.value
