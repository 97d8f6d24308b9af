"""The keys that seal records. Planners hold the fleet's; a cluster, only one derived for it."""

import json
import os
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_bytes, token_hex

import orjson
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from kubecast.model.errors import KubecastError

KEY_BYTES = 32
_MAX_FILE_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class Keyring:
    """Keys by id. The first seals; all of them open."""

    cluster: str | None  # None for the fleet's keys
    secrets: dict[str, bytes] = field(repr=False)

    @classmethod
    def generate(cls) -> "Keyring":
        return cls(None, {token_hex(4): token_bytes(KEY_BYTES)})

    def for_cluster(self, cluster: str) -> "Keyring":
        if self.cluster == cluster:
            return self
        if self.cluster is not None:
            raise KubecastError(f"this key is for cluster {self.cluster}, and not for {cluster}")
        secrets = {id_: derive(key, f"cluster/{cluster}") for id_, key in self.secrets.items()}
        return Keyring(cluster, secrets)

    def save(self, path: Path) -> None:
        """Write a private file. An existing one is kept: its key may be all that opens a log."""
        keys = [{"id": id_, "secret": b64encode(key).decode()} for id_, key in self.secrets.items()]
        text = orjson.dumps({"version": 1, "cluster": self.cluster, "keys": keys})
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(text + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise KubecastError(f"cannot write the key file {path}: {error.strerror}") from None

    @classmethod
    def load(cls, path: Path) -> "Keyring":
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_FILE_BYTES)
        except OSError as error:
            raise KubecastError(f"cannot read the key file {path}: {error.strerror}") from None
        with suppress(ValueError, TypeError, KeyError):
            # The standard library's reader also takes a BOM and UTF-16, as editors leave them.
            found = json.loads(data)
            secrets = {str(key["id"]): b64decode(key["secret"]) for key in found["keys"]}
            if found["version"] == 1 and {len(key) for key in secrets.values()} == {KEY_BYTES}:
                return cls(found["cluster"], secrets)
        raise KubecastError(f"{path} is not a kubecast key file: `kubecast keys new` makes one")


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, None, f"kubecast/{purpose}".encode()).derive(secret)
