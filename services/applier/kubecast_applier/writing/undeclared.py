"""Fields that the target's schema lacks, as when it runs an older Kubernetes or an older CRD.

Every other kind of write prunes them. Server-side apply fails instead, and names them.
"""

import re

from kubecast.kube.api import ApiError
from kubecast.model.objects import Json, Object

_UNDECLARED = re.compile(r"(?:\): |^ +)(\..*): field not declared in schema$", re.MULTILINE)
_ITEM = re.compile(r'\[(?:"(?:[^"\\]|\\.)*"|[^\]"])*\]')


def without_undeclared(body: Object, error: ApiError) -> Object:
    """`body` less the fields that `error` names; an equal body for any other error."""
    paths = {_ITEM.sub("", path) for path in _UNDECLARED.findall(error.message)}
    pruned: Object = _prune(body, "", paths) if paths else body
    return pruned


def _prune(value: Json, path: str, undeclared: set[str]) -> Json:
    if isinstance(value, list):
        return [_prune(item, path, undeclared) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _prune(item, f"{path}.{key}", undeclared)
        for key, item in value.items()
        if f"{path}.{key}" not in undeclared
    }
