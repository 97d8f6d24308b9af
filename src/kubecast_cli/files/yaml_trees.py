"""Reading YAML as kubectl does, from the parser's events.

PyYAML's own loader is not used: it recurses in C without a limit, takes the last of two equal keys,
gives scalars other meanings, and quotes the input in its errors.
"""

import math
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from kubecast.model.objects import Json, Object
from kubecast_cli.files.trees import FileError, Lines, Malformed, Tree, TreeReader, likely_mistake
from kubecast_cli.scalars import Scalar, as_key, as_number, resolve

MAX_ALIASED_VALUES = 100_000
MAX_ALIASED_CHARACTERS = 16 * 2**20
# libyaml compares each one with all before it.
MAX_TAG_DIRECTIVES = 1000

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {
    f"{_TAG}int": (int,),
    f"{_TAG}float": (float, int),
    f"{_TAG}bool": (bool,),
    f"{_TAG}null": (type(None),),
}
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
# Without libyaml, a message may go on to quote what was found.
_QUOTED_INPUT = re.compile(r"(, but (found|got)|(?<=character) ['\"]|(?<=handle) '|: 'utf).*", re.S)


class YamlReader(TreeReader):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(file)
        # Files that were joined with `cat` each bring their own byte order mark.
        text = text.replace("\n\ufeff", "\n")
        # kubectl ends the last line, which shows in a block scalar that closes the file.
        self._text = text if text.endswith("\n") else text + "\n"
        loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
        self._events: Iterator[Any] = yaml.parse(self._text, loader)
        self._anchors: dict[str, Tree] = {}
        self._aliased_values = 0
        self._aliased_characters = 0

    def documents(self) -> Iterator[tuple[int, Tree]]:
        self._check_text()
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors.clear()
                    root = next(self._events)
                    yield _line(root), self._value(root, 1)
            return
        except yaml.MarkedYAMLError as error:
            line, cause = _explain(error)
        # Raised out here, because the parser's error holds the text.
        line = min(line, self._text.rstrip().count("\n") + 1)
        raise Malformed(self.file, line, cause + likely_mistake(self._text, line))

    def _check_text(self) -> None:
        if control := _CONTROL_CHARACTER.search(self._text):
            line = self._text.count("\n", 0, control.start()) + 1
            raise Malformed(self.file, line, "not valid YAML: a control character is not escaped")
        if sum(self._text.count(f"{end}%TAG") for end in "\n\x85\u2028\u2029") > MAX_TAG_DIRECTIVES:
            raise FileError(self.file, None, f"more than {MAX_TAG_DIRECTIVES:,} %TAG directives")

    def _value(self, event: Any, depth: int) -> Tree:
        self.admit_value(_line(event), depth)
        if isinstance(event, yaml.ScalarEvent):
            return self._json_scalar(self._scalar(event), event), None
        if isinstance(event, yaml.AliasEvent):
            value, lines = self._anchored(event)
            return self._json_scalar(self._expand(value, _line(event), depth), event), lines
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        self._anchors.pop(event.anchor, None)
        tree = self._mapping(depth) if is_mapping else self._sequence(depth)
        if event.anchor:
            self._anchors[event.anchor] = tree
        return tree

    def _sequence(self, depth: int) -> Tree:
        values: list[Json] = []
        lines: list[tuple[int, Lines]] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            value, within = self._value(event, depth + 1)
            values.append(value)
            lines.append((_line(event), within))
        return values, lines

    def _mapping(self, depth: int) -> Tree:
        values: Object = {}
        lines: dict[str, tuple[int, Lines]] = {}
        written: dict[str, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, line = self._key(event), _line(event)
            if key is None:
                # For kubectl the later wins, so a merge also replaces the keys above it.
                for merged, merged_lines in self._merges(line, depth):
                    values |= merged
                    lines |= merged_lines
                continue
            if key in written:
                raise self.duplicate_key(key, line, written[key])
            written[key] = line
            values[key], within = self._value(next(self._events), depth + 1)
            lines[key] = line, within
        return values, lines

    def _key(self, event: Any) -> str | None:
        """A mapping's key, or None for the merge key."""
        key: Json = None
        if isinstance(event, yaml.ScalarEvent):
            if event.value == "<<" and (event.implicit[0] or event.tag == f"{_TAG}merge"):
                return None
            key = self._scalar(event)
        elif isinstance(event, yaml.AliasEvent):
            key = self._expand(self._anchored(event)[0], _line(event), 1)
        if not isinstance(key, str | int | float):
            cause = "a key must be text; a value that starts with {{ needs quotes"
            raise FileError(self.file, _line(event), cause)
        return as_key(key)

    def _merges(self, line: int, depth: int) -> list[tuple[Object, Any]]:
        """The mappings after `<<`, the one that takes precedence last."""
        value, lines = self._value(next(self._events), depth + 1)
        merges = [(value, lines)]
        if isinstance(lines, list):
            merges = [(item, within) for item, (_, within) in zip(value, lines, strict=True)]
        if not all(isinstance(merged, dict) for merged, _ in merges):
            raise FileError(self.file, line, "<< takes a mapping or a list of mappings")
        return merges[::-1]

    def _scalar(self, event: Any) -> Scalar:
        scalar: Scalar = event.value
        if event.tag:
            scalar = self._tagged(event)
        elif event.implicit[0]:
            scalar = resolve(event.value)
        if event.anchor:
            self._anchors[event.anchor] = scalar, None
        return scalar

    def _tagged(self, event: Any) -> Scalar:
        text: str = event.value
        if event.tag == f"{_TAG}binary":
            with suppress(ValueError):
                return b64decode(text.replace("\n", ""), validate=True).decode()
            raise FileError(self.file, _line(event), "!!binary must be base64 of UTF-8 text")
        if event.tag not in _TAGGED_TYPES:
            return text
        if type(scalar := resolve(text)) not in _TAGGED_TYPES[event.tag]:
            cause = f"the value is not what its tag !!{event.tag.removeprefix(_TAG)} says"
            raise FileError(self.file, _line(event), cause)
        return scalar

    def _json_scalar(self, value: Json, event: Any) -> Json:
        if type(value) not in (int, float):
            return value
        if not math.isfinite(value):
            raise FileError(
                self.file, _line(event), "JSON has no infinity or NaN; put it in quotes"
            )
        return as_number(value)

    def _anchored(self, event: Any) -> Tree:
        if event.anchor not in self._anchors:
            cause = (
                "an alias has no complete anchor before it; text that starts with * needs quotes"
            )
            raise FileError(self.file, _line(event), cause)
        return self._anchors[event.anchor]

    def _expand(self, value: Json, line: int, depth: int) -> Json:
        """A copy, so that a change to one part of an object never shows in another."""
        self.admit_value(line, depth)
        self._aliased_values += 1
        self._aliased_characters += len(value) if isinstance(value, str) else 0
        if (
            self._aliased_values > MAX_ALIASED_VALUES
            or self._aliased_characters > MAX_ALIASED_CHARACTERS
        ):
            limits = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS >> 20} MiB of text"
            raise FileError(self.file, line, f"aliases expand to more than {limits}")
        if isinstance(value, dict):
            self._aliased_characters += sum(map(len, value))
            return {key: self._expand(entry, line, depth + 1) for key, entry in value.items()}
        if isinstance(value, list):
            return [self._expand(item, line, depth + 1) for item in value]
        return value


def _line(event: Any) -> int:
    line: int = event.start_mark.line + 1
    return line


def _explain(error: yaml.MarkedYAMLError) -> tuple[int, str]:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    cause = f"not valid YAML: {_QUOTED_INPUT.sub('', error.problem or '')}"
    if error.context and error.context_mark and error.context_mark.line + 1 < line:
        cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
    return line, cause
