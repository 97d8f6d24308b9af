"""A new Secret or ConfigMap in Kubernetes' protobuf, which costs an API server less to read.

Only the fields of an ordinary copy are known here. An object with any other goes as JSON.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from itertools import starmap

from kubecast.expressions.budget import ExpressionError
from kubecast.expressions.values import decode_base64
from kubecast.model.objects import Json, Object

CONTENT_TYPE = "application/vnd.kubernetes.protobuf"

_Writer = Callable[[Json], bytes]


def encode(obj: Json) -> bytes | None:
    """None for what it cannot say exactly."""
    with suppress(KeyError, TypeError, AttributeError, ValueError, ExpressionError):
        content = _message(_KINDS[obj["apiVersion"], obj["kind"]], obj)
        return _preamble(obj["kind"]) + _field(2, content)
    return None


@cache
def _preamble(kind: str) -> bytes:
    return b"k8s\0" + _field(1, _field(1, b"v1") + _field(2, kind.encode()))


def _message(fields: dict[str, _Writer], value: Object) -> bytes:
    return b"".join([fields[name](member) for name, member in value.items()])


def _field(number: int, content: bytes) -> bytes:
    return _head(number, len(content)) + content


@lru_cache(maxsize=4096)
def _head(number: int, length: int) -> bytes:
    """The tag of a field that has a length, and that length in groups of seven bits."""
    head = [number << 3 | 2]
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length])


def _text(number: int) -> _Writer:
    return lambda text: _field(number, text.encode())


def _entry(number: int, key: str, value: bytes) -> bytes:
    return _field(number, _field(1, key.encode()) + _field(2, value))


def _map(number: int, to_bytes: _Writer = str.encode) -> _Writer:
    return lambda given: b"".join([_entry(number, k, to_bytes(v)) for k, v in given.items()])


@lru_cache(maxsize=256)  # a fan-out's copies have most of theirs in common
def _label(key: str, value: str) -> bytes:
    return _entry(11, key, value.encode())


# The numbers are those of core/v1's and meta/v1's generated.proto.
_METADATA: dict[str, _Writer] = {
    "name": _text(1),
    "namespace": _text(3),
    "labels": lambda labels: b"".join(starmap(_label, labels.items())),
    "annotations": _map(12),
}
_COMMON: dict[str, _Writer] = {
    **dict.fromkeys(("apiVersion", "kind"), lambda _: b""),
    "metadata": lambda metadata: _field(1, _message(_METADATA, metadata)),
}
_KINDS = {
    ("v1", "ConfigMap"): {**_COMMON, "data": _map(2), "binaryData": _map(3, decode_base64)},
    ("v1", "Secret"): {**_COMMON, "data": _map(2, decode_base64), "type": _text(3)},
}
