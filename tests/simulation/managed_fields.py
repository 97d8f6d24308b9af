"""managedFields as an API server keeps them for updates of Secrets and ConfigMaps."""

_MAPS = (("data",), ("metadata", "labels"), ("metadata", "annotations"))


def after_update(before, after, manager):
    """The writer gains what it changed. Entries that it sends replace the stored ones."""
    old, new = _values(before) if before else {}, _values(after)
    changed = {path for path, value in new.items() if old.get(path) != value}
    entries = after["metadata"].get("managedFields") or (
        before["metadata"].get("managedFields", ()) if before else ()
    )
    owned = {}
    for entry in entries:
        kept = (set(_paths(entry["fieldsV1"])) & new.keys()) - changed
        owned.setdefault(entry["manager"], set()).update(kept)
    owned.setdefault(manager, set()).update(changed)
    return [
        {
            "manager": name,
            "operation": "Update",
            "apiVersion": "v1",
            "fieldsType": "FieldsV1",
            "fieldsV1": _tree(paths),
        }
        for name, paths in owned.items()
        if paths
    ]


def _values(obj):
    values = {("f:type",): obj["type"]} if "type" in obj else {}
    for steps in _MAPS:
        holder = obj["metadata"] if steps[0] == "metadata" else obj
        if entries := holder.get(steps[-1]):
            path = tuple(f"f:{step}" for step in steps)
            values[(*path, ".")] = True
            values.update({(*path, f"f:{key}"): value for key, value in entries.items()})
    return values


def _paths(tree, above=()):
    for key, below in tree.items():
        if below:
            yield from _paths(below, (*above, key))
        else:
            yield (*above, key)


def _tree(paths):
    tree = {}
    for path in sorted(paths):
        node = tree
        for step in path:
            node = node.setdefault(step, {})
    return tree
