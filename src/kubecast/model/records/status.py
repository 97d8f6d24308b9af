"""Records of `status.<cluster>`, which its applier writes."""

from kubecast.model.objects import Model, Origin, Target
from kubecast.model.records.commands import target_key
from kubecast.model.status import Failure


class Outcome(Model, frozen=True):
    """What became of one content. Its key is the content's."""

    rule: Origin
    # The commands that this answers: their topic's incarnation, and the newest one's offset.
    incarnation: str
    revision: int
    placed: int = 0
    synced: int = 0
    failed: int = 0
    # This content's withdrawals up to this offset are carried out.
    withdrawn_through: int = -1
    writes: int = 0
    repairs: int = 0  # the writes that undid drift
    failures: tuple[Failure, ...] = ()


class Firing(Model, frozen=True):
    """A create-once copy was made, and is not to be made again."""

    target: Target
    firing: str


def firing_key(target: Target) -> str:
    return f"firing/{target_key(target)}"
