from contextlib import AsyncExitStack

import pytest

from kubecast.kube.http import connect
from tests.support.kube_clients import a_kubeconfig


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def client(stack, tmp_path):
    async def start(*arguments, **cluster):
        (tmp_path / "config").write_text(a_kubeconfig(*arguments, **cluster))
        return await stack.enter_async_context(connect(tmp_path / "config", None))

    return start
