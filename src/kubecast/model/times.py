"""Times as records and Kubernetes write them."""

from datetime import UTC, datetime


def rfc3339(unix_s: float, *, precise: bool = False) -> str:
    text = datetime.fromtimestamp(unix_s, UTC).isoformat(
        timespec="milliseconds" if precise else "seconds"
    )
    return text.replace("+00:00", "Z")


def unix_s_of(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
