"""The one rule model. Every dialect compiles to it, and nothing here knows a dialect's name."""

from dataclasses import dataclass
from typing import Protocol

from kubecast.expressions.query import Query
from kubecast.expressions.template import Template
from kubecast.model.errors import InvalidRuleError
from kubecast.model.objects import Kind, Object, Origin
from kubecast.model.records.commands import Policy
from kubecast.model.requests import WatchRequest
from kubecast.model.rule import DEFAULT_DELETION_LIMIT, TargetNamespaces
from kubecast.model.selection import Selection


class Renders(Protocol):
    """Makes a copy's body, without its name, namespace and marks."""

    @property
    def kind(self) -> Kind: ...

    @property
    def names(self) -> frozenset[str]:
        """The parts of the context that it reads."""

    def render(self, context: Object) -> Object: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """Which sources go to which clusters and namespaces. None is "its own" or "the source's"."""

    sources: WatchRequest
    source_clusters: Selection | None
    where: Query | None
    where_text: str | None
    target_clusters: Selection | None
    target_namespaces: TargetNamespaces | None
    namespace_query: Query | None
    digest: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    """What a copy is called and what it holds."""

    name: Template | None
    body: Renders
    naming_digest: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A rule, as far as it could be understood. With an `error`, some of its parts are None."""

    id: Origin
    uid: str
    generation: int
    priority: int = 0
    deletion_limit: int = DEFAULT_DELETION_LIMIT
    policy: Policy | None = None
    scope: Scope | None = None
    shape: Shape | None = None
    error: InvalidRuleError | None = None
