"""deploy/rbac.yaml is enough for the services, started as the manual says."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.support.fleet import condition, ref
from tests.support.specs import a_cluster, a_rule
from tests.support.waiting import eventually

RBAC = Path(__file__).parents[2] / "deploy" / "rbac.yaml"


def kubeconfig_of(account, fleet, folder):
    config = yaml.safe_load(fleet.kubeconfig.read_text())
    token = fleet.kubectl("create", "token", account, "-n", "kubecast-system").stdout
    config["users"][0]["user"] = {"token": token.strip()}
    (path := folder / f"{account}.kubeconfig").write_text(yaml.safe_dump(config))
    return path


def test_the_services_replicate_with_the_shipped_roles(bare_cluster, tmp_path):
    fleet, hub = bare_cluster, bare_cluster.hub
    fleet_key, hub_key, output = tmp_path / "fleet.key", tmp_path / "hub.key", tmp_path / "output"
    fleet.kubecast("keys", "new", "--out", fleet_key)
    fleet.kubecast("keys", "derive", "hub", "--key-file", fleet_key, "--out", hub_key)
    fleet.kubectl("apply", "-f", "-", stdin=fleet.kubecast("crds").stdout)
    fleet.kubectl("apply", "-f", RBAC)
    fleet.kubectl("wait", "--for=condition=Established", "crd", "--all")
    for role in ("watcher", "applier"):
        account = f"--as=system:serviceaccount:kubecast-system:{role}"
        for kind in ("secrets", "replicationrules"):
            can_i = ("auth", "can-i", "watch", kind, "-A", account)
            eventually(lambda can_i=can_i: not fleet.kubectl(*can_i, check=False).returncode)
    services = [["planner", "--key-file", fleet_key]] + [
        [role, "--key-file", hub_key, "--cluster", "hub", "--kubeconfig", kubeconfig]
        for role in ("watcher", "applier")
        for kubeconfig in [kubeconfig_of(role, fleet, tmp_path)]
    ]
    source, copy = (ref("v1", "Secret", "s", name) for name in ("default", "kube-public"))
    rule = a_rule(source={"names": ["s"]}, to={"namespaces": {"names": ["kube-public"]}})

    with ExitStack() as stack:
        log = stack.enter_context(output.open("w"))
        for service in services:
            command = [sys.executable, "-m", "kubecast_cli", *service]
            command += ["--embedded-log", tmp_path / "log.db"]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=log)).kill)
        for obj in (a_cluster("hub"), source | {"data": {"v": "MQ=="}}, rule):
            hub.create(obj)
        eventually(lambda: hub.get(copy))
        hub.apply(source | {"data": {"v": "Mg=="}})
        eventually(lambda: hub.get(copy)["data"] == {"v": "Mg=="})
        for obj in (rule, a_cluster("hub")):
            eventually(lambda obj=obj: condition(hub.get(obj)).get("status") == "True")
        hub.create(a_rule("pods", source={"kind": "Pod"}))
        eventually(lambda: any(e["reason"] == "Forbidden" for e in hub.list("v1", "Event")))
        hub.delete(rule)
        eventually(lambda: hub.get(copy) is None)

    refusals = [line for line in output.read_text().splitlines() if "403" in line]
    assert refusals
    assert all('"kind":"Pod"' in line for line in refusals)
