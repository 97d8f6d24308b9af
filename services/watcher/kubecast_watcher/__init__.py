"""The watcher: publishes what one cluster holds."""
