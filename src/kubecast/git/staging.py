"""Copies to an empty folder exactly what a kustomization names, so that Kustomize sees no more.

Kustomize has no switch against fetching. So every field that can name a file is checked here, a
field or a plugin that is not known is refused, and kustomize reads the form that was checked.
"""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

import orjson

from kubecast.files import Document, FileError, decode_text, parse_values
from kubecast.git.trees import LeavesError, Node, Tree
from kubecast.model.objects import Json, Object
from kubecast.model.remotes import inside

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
MAX_KUSTOMIZATIONS = 200

_BASES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_SETTINGS = ("crds", "configurations", "patchesStrategicMerge")
_FIELDS = (
    *(*_BASES, *_PLUGINS, *_SETTINGS, "apiVersion", "kind", "metadata", "openapi", "namePrefix"),
    *("nameSuffix", "namespace", "commonLabels", "labels", "commonAnnotations", "patches", "vars"),
    *("patchesJson6902", "images", "imageTags", "replacements", "replicas", "sortOptions"),
    *("configMapGenerator", "secretGenerator", "generatorOptions", "buildMetadata"),
)
_WITH_FILES = ("openapi", "patches", "patchesJson6902", "replacements")
_GENERATORS = ("configMapGenerator", "secretGenerator")
_BUILT_IN = re.compile(
    "(ConfigMap|Secret)Generator|(Annotations|Hash|ImageTag|Label|Namespace|PatchJson6902|Prefix"
    "|PatchStrategicMerge|Patch|PrefixSuffix|Suffix|Replacement|ReplicaCount|ValueAdd)Transformer"
)
_DATA_KEYS, _MANIFEST_KEYS = ("files", "envs", "env"), ("path", "paths", "targetfilepath")
_REMOTE = re.compile(r"^[^/]*[:@]|://|^github\.com[/:]|\?", re.I)


def kustomization_in(tree: Tree, folder: Node) -> str | None:
    return next(_kustomizations_in(tree, folder), None)


def _kustomizations_in(tree: Tree, folder: Node) -> Iterator[str]:
    return (name for name in NAMES if name in tree.children(folder.path))


class Stage:
    def __init__(self, tree: Tree, root: Path) -> None:
        self.has_secrets = False
        self.documents: dict[str, list[Document]] = {}  # by file
        self._tree = tree
        self._root = root
        self._folders: set[str] = set()
        self._plugins: set[str] = set()

    def add(self, folder: str, node: Node) -> Document:
        """Gives the folder's kustomization."""
        self._folders.add(folder)
        name, *others = [*_kustomizations_in(self._tree, node)] or NAMES[:1]
        file = posixpath.join(folder, name)
        found = self._tree.find(file)
        if found is None or found.type != "file":
            raise FileError(folder, None, "it has no kustomization.yaml")
        if others:
            raise FileError(file, None, f"its folder also has {others[0]}: keep only one")
        if len(self._folders) > MAX_KUSTOMIZATIONS:
            raise FileError(file, None, f"there are over {MAX_KUSTOMIZATIONS} kustomizations")
        documents = parse_values(self._text(file, found), file)
        if len(documents) != 1 or not isinstance(documents[0].obj, dict):
            raise FileError(file, None, "a kustomization must be one mapping")
        (document,) = documents
        for field, value in document.obj.items():
            self._add_field(document, field, value)
        self.write(file, orjson.dumps(document.obj))
        return document

    def write(self, file: str, content: bytes) -> None:
        if file in self._plugins:
            return  # naming it as data too must not put its unchecked form back
        try:
            (self._root / file).parent.mkdir(parents=True, exist_ok=True)
            (self._root / file).write_bytes(content)
        except OSError as error:
            raise FileError(file, None, f"cannot be given to kustomize: {error.strerror}") from None

    def _add_field(self, document: Document, field: str, value: Json) -> None:
        if field not in _FIELDS:
            cause = "would run Helm" if field.startswith("helm") else "is not a known field"
            raise _fault(document, field, cause)
        self.has_secrets |= field == "secretGenerator"
        for where, item in _items(field, value):
            if field in (*_WITH_FILES, *_GENERATORS):
                self._add_named_in(document, where, item)
            elif field in _PLUGINS:
                self._add_plugins(document, where, item)
            elif field in (*_BASES, *_SETTINGS) and not _is_patch(field, item):
                self._add_manifest(document, where, item, or_base=field in _BASES)

    def _add_named_in(self, document: Document, field: str, settings: Json, base: str = "") -> None:
        for key, value in settings.items() if isinstance(settings, dict) else ():
            for where, item in _items(f"{field}.{key}".lstrip("."), value):
                # Go matches a field's name in any case, and with Unicode's folding.
                if key.casefold() in _DATA_KEYS:
                    has_key = key.casefold() == "files" and isinstance(item, str)
                    named = item.split("=", 1)[-1] if has_key else item
                    path, node = self._find(document, where, named, base)
                    self.write(path, self._tree.read([node])[0])
                elif key.casefold() in _MANIFEST_KEYS and item and not _is_patch(key, item):
                    self._add_manifest(document, where, item, base=base)
                elif key.casefold() == "replacements":
                    self._add_named_in(document, where, item, base)

    def _add_plugins(self, document: Document, field: str, item: Json) -> None:
        if _is_inline(item):
            path, text = document.file, item
        else:
            path, node = self._find(document, field, item)
            text = self._text(path, node)
        plugins = parse_values(text, path)
        for plugin in plugins:
            head = plugin.obj if isinstance(plugin.obj, dict) else {}
            if head.get("apiVersion") != "builtin" or not _BUILT_IN.fullmatch(
                str(head.get("kind"))
            ):
                raise _fault(document, field, "is a plugin, and only built-in ones are run")
            if "items" in head:
                raise _fault(plugin, "items", "is not a known field")
            self.has_secrets |= head["kind"] == "SecretGenerator"
            self._add_named_in(plugin, "", head, base=document.file)
        checked = b"\n---\n".join(orjson.dumps(plugin.obj) for plugin in plugins)
        if path == document.file:
            _replace(document.obj, item, f"---\n{checked.decode()}\n")
        else:
            self.write(path, b"---\n" + checked)
            self._plugins.add(path)

    def _add_manifest(
        self, document: Document, field: str, item: Json, *, base: str = "", or_base: bool = False
    ) -> None:
        path, node = self._find(document, field, item, base, or_folder=or_base)
        if node.type == "folder":
            if path not in self._folders:
                self.add(path, node)
        elif path not in self.documents:
            text = self._text(path, node)
            self.documents[path] = parse_values(text, path)
            self.write(path, text.encode())

    def _find(
        self, document: Document, field: str, item: Json, base: str = "", *, or_folder: bool = False
    ) -> tuple[str, Node]:
        if not isinstance(item, str) or not item.isprintable():
            raise _fault(document, field, "must be a path")
        if _REMOTE.search(item):
            raise _fault(document, field, "is remote, and nothing is fetched: commit a copy of it")
        path = inside(posixpath.dirname(base or document.file), item)
        if path is None:
            line = document.line_of(field)
            raise LeavesError(document.file, line, f"{field} leads out of the repository")
        node = self._tree.find(path)
        if node is None or not (or_folder or node.type == "file"):
            raise _fault(document, field, f"names no file{' or folder' * or_folder}")
        if posixpath.basename(path) in NAMES:
            raise _fault(document, field, "may not name a kustomization's file")
        return path, node

    def _text(self, path: str, node: Node) -> str:
        text = decode_text(self._tree.read([node])[0], path)
        self.has_secrets |= "Secret" in text
        return text


def _items(field: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, list):
        yield from ((f"{field}[{index}]", item) for index, item in enumerate(value))
    elif value is not None:
        yield field, value


def _is_inline(item: Json) -> bool:
    """A URL's fragment can hold a line break too."""
    return isinstance(item, str) and "\n" in item and not re.match("https?:", item, re.I)


def _is_patch(field: str, item: Json) -> bool:
    """Only these fields take a patch itself in the place of a path."""
    return field in ("patchesStrategicMerge", "paths") and _is_inline(item)


def _replace(kustomization: Object, old: str, new: str) -> None:
    for field in _PLUGINS:
        if isinstance(items := kustomization.get(field), list):
            items[:] = [new if item is old else item for item in items]


def _fault(document: Document, field: str, cause: str) -> FileError:
    return FileError(document.file, document.line_of(field), f"{field:.200} {cause}")
