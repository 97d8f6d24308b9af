"""The three answers to "should this copy exist?": yes, no, and not known."""

from typing import NamedTuple, TypeAlias

from kubecast.model.errors import Reason
from kubecast.model.objects import Target
from kubecast.model.records.commands import Cause, Content, Placement
from kubecast.model.status import Failure


class Claim(NamedTuple):
    """One rule's wish for a copy at one target."""

    placement: Placement
    content: Content
    priority: int


class NoClaim(NamedTuple):
    """It is known that no copy is wanted. Only this leads to a withdrawal."""

    cause: Cause
    why: str
    failure: Failure | None = None
    # The namespace or the permission is gone, so that no other source could take the copy over.
    final: bool = False
    target: Target | None = None  # set where it is only this target that cannot have the copy


class Hold(NamedTuple):
    """It is not known what is wanted, so that whatever is there stays."""

    failure: Failure


Verdict: TypeAlias = Claim | NoClaim | Hold


def waiting(message: str, cluster: str) -> Hold:
    return Hold(Failure(Reason.PROGRESSING, message, cluster))


def unmatched(why: str, *, final: bool = False) -> NoClaim:
    return NoClaim(Cause.MATCH_LOST, why, final=final)
