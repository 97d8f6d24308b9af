"""The name under which a process holds a Lease: the same after a restart, and never shared."""

import fcntl
import hashlib
import os
import secrets
import socket
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

MAX_SLOTS = 64


@cache
def local_identity(scope: str) -> str:
    """The host's name and the lowest slot of `scope` that no other process on this host holds.

    The kernel frees a slot when its process ends, and not while it is frozen.
    """
    digest = hashlib.sha256(scope.encode()).hexdigest()[:16]
    with suppress(OSError):
        folder = Path(tempfile.gettempdir())
        for slot in range(MAX_SLOTS):
            if _hold(folder / f"kubecast-{os.getuid()}-{digest}-{slot}.lock"):
                # Each user has slots of their own, so the user is part of the name.
                return f"{socket.gethostname()}-u{os.getuid()}-{slot}"
    return f"{socket.gethostname()}-{secrets.token_hex(6)}"


def _hold(path: Path) -> bool:
    """Locks the file for the rest of this process's life: its descriptor is never closed."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return False
    return True
