"""Whose an object is. Nothing is written or deleted without a yes from here."""

from collections.abc import Mapping

from kubecast.expressions.query import Query, truthy
from kubecast.model import marks
from kubecast.model.errors import KubecastError
from kubecast.model.objects import Object, Origin, annotations_of, kind_of, labels_of
from kubecast.model.records.commands import Adoption

IN_THE_WAY = "someone else's object has this name"


def is_ours(live: Object, rule: Origin, known_uid: str | None) -> bool:
    """Whether this rule may treat `live` as its copy.

    Any rule's marks will do: the planner gives a target to one rule, and a handover is in place.
    But a create-once copy has become its target's own, and passes to no other rule.
    """
    annotations = annotations_of(live)
    if marks.ONCE in annotations:
        maker = (annotations.get(marks.RULE_CLUSTER), annotations.get(marks.RULE))
        return maker == (rule.cluster, rule.name)
    return marks.is_copy(live) or (known_uid is not None and live["metadata"]["uid"] == known_uid)


def may_adopt(live: Object, adoption: Adoption, namespace: Object | None) -> bool:
    """Never another rule's copy, nor a source of this one, even one that no planner has seen."""
    if marks.is_copy(live):
        return False
    labels: Mapping[str, str] | None = labels_of(namespace) if namespace else None
    if not any(
        request.type.kind == kind_of(live).kind
        and request.type.group == kind_of(live).group
        and request.selects(live, copy=False, namespace_labels=labels)
        for request in adoption.sources
    ):
        return True
    if adoption.where is None:
        return False
    try:
        where = Query(adoption.where, "where")
        context = {"source": live, "sourceNamespace": namespace}
        return "sourceCluster" not in where.names and not truthy(where.search(context))
    except KubecastError:
        return False
