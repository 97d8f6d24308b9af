"""The applier: makes one cluster hold its copies."""
