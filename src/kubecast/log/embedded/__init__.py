"""The log on SQLite: in a file that one machine's processes share, or in memory."""

from kubecast.log.embedded.log import EmbeddedLog

__all__ = ["EmbeddedLog"]
