"""Finds the copies in a cluster that its commands do not speak of.

The cluster is listed first and the topics are read after, so a copy that is made meanwhile is
already claimed by the time it is judged.
"""

from kubecast.kube.api import Api, ApiError
from kubecast.kube.discovery import Discovery, Resource
from kubecast.kube.watching import pages
from kubecast.log.feed import Feed
from kubecast.model import marks
from kubecast.model.errors import KubecastError
from kubecast.model.objects import Model, Object, Origin, annotations_of, place_of
from kubecast.model.records.commands import Action, Cause, Policy, target_key
from kubecast.model.records.control import RuleShare, share_key
from kubecast.model.rule import REPLICATION_RULE
from kubecast.planning.fleet import UNKNOWN, Fleet
from kubecast_applier.writing import CopyWriter
from kubecast_cli.reading import Reading
from kubecast_watcher.trust import cluster_id


class Stray(Model, frozen=True):
    object: str
    rule: str
    source: str
    state: str  # unclaimed, deleted, or "kept" or "failed" with the cause


async def prune(
    reading: Reading, api: Api, *, cluster: str, hub: str, delete: bool
) -> tuple[list[Stray], list[str]]:
    """Gives the strays, and the kinds that could not be listed."""
    if cluster not in reading.clusters:
        raise KubecastError(
            f"{cluster} has no topics: the clusters are {', '.join(reading.clusters)}"
        )
    found_id = await cluster_id(api)
    copies, unlisted = await _list_copies(api)
    homes = dict.fromkeys((hub, cluster))
    fleet = await reading.fleet(hub, homes)
    facts = fleet.view(cluster).facts
    if facts is None or facts.cluster.cluster_id != found_id:
        raise KubecastError(f"this context is not the cluster that the topics know as {cluster}")
    # Shares before commands: a share that says "all placed" is written after its placements.
    control = await reading.read("control", homes)
    excuses = {place_of(obj): _excuse(obj, cluster, fleet, control) for _, obj in copies}
    commands = (await reading.read("commands", [cluster]))[cluster].scope().values
    strays = []
    for resource, obj in copies:
        target, annotations = place_of(obj), annotations_of(obj)
        if target_key(target) in commands:
            continue
        state = f"kept: {excuses[target]}" if excuses[target] else "unclaimed"
        if delete and not excuses[target]:
            state = await _delete(api, resource, obj)
        strays.append(
            Stray(str(target), annotations[marks.RULE], annotations.get(marks.SOURCE, ""), state)
        )
    return strays, unlisted


async def _list_copies(api: Api) -> tuple[list[tuple[Resource, Object]], list[str]]:
    resources, unlisted = await Discovery(api).listable()
    copies = []
    for resource in resources:
        try:
            async for page in pages(
                api, resource, params={"labelSelector": f"{marks.COPY_LABEL}=true"}
            ):
                copies += [(resource, obj) for obj in page.items if _is_prunable(obj)]
        except ApiError:
            unlisted.append(str(resource.kind))
    return copies, unlisted


def _is_prunable(obj: Object) -> bool:
    """Controllers pass marks on to what they make, as a Deployment's to its ReplicaSets."""
    annotations = annotations_of(obj)
    writers = {entry.get("manager") for entry in obj["metadata"].get("managedFields") or ()}
    return (
        marks.RULE in annotations
        and marks.ONCE not in annotations
        and marks.FIELD_MANAGER in writers
    )


def _excuse(obj: Object, cluster: str, fleet: Fleet, control: dict[str, Feed]) -> str:
    """Why an unclaimed copy must stay all the same, or nothing."""
    annotations = annotations_of(obj)
    home = annotations.get(marks.RULE_CLUSTER, "")
    origin = Origin(home, *REPLICATION_RULE, "", annotations[marks.RULE])
    rule = fleet.rule(origin) if home in control else UNKNOWN
    if rule is UNKNOWN:
        return "its rule is not known"
    policy = (rule.policy if rule else None) or Policy(origin)
    if policy.suspended or policy.action(Cause.MATCH_LOST, place_of(obj)) is not Action.DELETE:
        return "its rule would not delete it"
    if rule is None:
        return ""
    share = control[home].get(share_key(cluster, origin), RuleShare) or control[home].get(
        share_key(home, origin), RuleShare
    )
    settled = (
        share is not None
        and (share.uid, share.generation) == (rule.uid, rule.generation)
        and not share.failures
        and (share.cluster == cluster or cluster not in share.expects)
    )
    return "" if settled else "its rule is not Ready"


async def _delete(api: Api, resource: Resource, obj: Object) -> str:
    try:
        await CopyWriter(api, lambda: None).delete(resource, obj)
    except ApiError as error:
        return "deleted" if error.status == 404 else f"failed: {error}"
    return "deleted"
