"""What one copy should be."""

from msgspec import Struct

from kubecast.kube.discovery import Resource
from kubecast.model.objects import CONFIG_MAP, SECRET, Object, name_of, namespace_of


class Wish(Struct, frozen=True):
    """`body` is the whole object, with name, namespace and marks. Nothing here changes it."""

    resource: Resource
    body: Object
    ignore_paths: tuple[str, ...] = ()
    copy_status: bool = False
    # What the live object must lose, whoever wrote it.
    unwanted: tuple[tuple[str, ...], ...] = ()
    # The object is someone else's, and `body` is the live one with the guest's part changed.
    is_guest: bool = False

    @property
    def is_data(self) -> bool:
        """Whether the content is kept exact, where other kinds share theirs with the target."""
        return self.resource.kind in (SECRET, CONFIG_MAP)

    @property
    def has_separate_status(self) -> bool:
        return self.copy_status and self.resource.has_status

    def path(self, subresource: str = "") -> str:
        return self.resource.path(namespace_of(self.body), name_of(self.body), subresource)

    def __repr__(self) -> str:
        return f"Wish({self.resource.kind})"
