"""Records of `commands.<cluster>`, which the planner that owns the cluster writes."""

from enum import StrEnum

from kubecast.model.objects import Model, Object, Origin, Target
from kubecast.model.requests import WatchRequest
from kubecast.model.rule import Mode

DESTINATION_KEY = "destination"
REACH_KEY = "reach"
CONTENT_PREFIX = "content/"

# Deleting one of these takes other things, or data, with it.
_ORPHANED_BY_DEFAULT = {
    ("", "Namespace"),
    ("", "PersistentVolume"),
    ("", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
}


class Cause(StrEnum):
    SOURCE_GONE = "SourceGone"
    MATCH_LOST = "MatchLost"
    RULE_GONE = "RuleGone"


class Action(StrEnum):
    DELETE = "Delete"
    ORPHAN = "Orphan"
    FORGET = "Forget"  # leave the object exactly as it is


class SourceFilter(Model, frozen=True):
    """What one rule reads."""

    request: WatchRequest
    where: str | None = None


class Adoption(Model, frozen=True):
    """Leave to take over someone else's object, unless it is a source."""

    sources: tuple[SourceFilter, ...] = ()


class Policy(Model, frozen=True):
    """How one rule's copies are written and removed."""

    rule: Origin
    mode: Mode = Mode.SYNC
    suspended: bool = False
    adoption: Adoption | None = None
    recreate: bool = False
    ignore_paths: tuple[str, ...] = ()
    copy_status: bool = False
    # A cause that is left out gets the default for the copy's kind.
    removal: dict[Cause, Action] = {}

    def action(self, cause: Cause, target: Target) -> Action:
        if self.mode is not Mode.SYNC:
            return Action.FORGET
        cautious = (target.group, target.kind) in _ORPHANED_BY_DEFAULT
        return self.removal.get(cause, Action.ORPHAN if cautious else Action.DELETE)


class Basis(Model, frozen=True):
    """Digests of the settings that chose a copy's place, by which an edit is told from a change."""

    selection: str = ""
    naming: str = ""
    source_cluster: str = ""
    target_cluster: str = ""


class Content(Model, frozen=True):
    """A rendered copy, with its marks and without a name or namespace."""

    rule: Origin
    source: Origin
    body: Object
    basis: Basis
    sensitive: bool = False  # it is a Secret, or is made from one

    def at(self, target: Target) -> Object:
        """The whole copy for one target."""
        place = {"name": target.name} | (
            {"namespace": target.namespace} if target.namespace else {}
        )
        return {**self.body, "metadata": {**place, **self.body["metadata"]}}

    def __repr__(self) -> str:
        return f"Content({self.rule}, {self.source})"


class Assignment(Model, frozen=True):
    """What placements and withdrawals have in common. One target has at most one of them."""

    target: Target
    api_version: str
    rule: Origin
    source: Origin
    content: str


class Placement(Assignment, frozen=True):
    """This content, here."""

    # A create-once rule acts once for each firing: a namespace that is made again is a new one.
    firing: str = ""
    # Of the settings that gave it its name. Its content can follow a new name that it has not yet.
    naming: str = ""


class HeldBy(Model, frozen=True):
    """The edit that a withdrawal waits on."""

    edit: str
    basis: Basis
    # How many deletions it had when it was found over the limit. 0: it only awaits its sources.
    count: int = 0
    # The edited rule has seen the source. Only then does its absence say that it was deleted.
    source_seen: bool = False


class Withdrawal(Assignment, frozen=True):
    """This copy is no longer wanted. While it is `held`, the copy is left exactly as it is."""

    cause: Cause
    action: Action
    held: HeldBy | None = None


class Destination(Model, frozen=True):
    """The ID of the cluster that these commands are for. An applier that finds another waits."""

    cluster_id: str


class Reach(Model, frozen=True):
    """The clusters whose control topics hold this cluster's keys, for a successor to tidy."""

    clusters: tuple[str, ...] = ()


def content_key(content: str) -> str:
    return CONTENT_PREFIX + content


def policy_key(rule: Origin) -> str:
    return f"policy/{rule}"


def target_key(target: Target) -> str:
    return f"target/{target.group or 'core'}/{target.kind}/{target.namespace}/{target.name}"


def target_in(key: str) -> Target | None:
    """The target that a key is about, if it is about one."""
    match key.split("/", 4):
        case ["target", group, kind, namespace, name]:
            return Target("" if group == "core" else group, kind, namespace, name)
    return None
