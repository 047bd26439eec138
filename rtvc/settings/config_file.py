"""Reading settings from a YAML file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rtvc.core.errors import RtvcError
from rtvc.settings.schema import Settings

MAX_CONFIG_BYTES = 2**18
_NULL_WORDS = ("", "~", "null", "Null", "NULL")
_SCALAR_TAGS = (None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "bool", "int", "float", "null")))
_SYNTAX_REMEDY = r"Write one 'name: value' on each line, with a value that contains : or \ in single quotes"


def _create_syntax_error(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _parse_entries(content: bytes) -> Iterator[tuple[int, str, str | None]]:
    """Yield (line number, key, text or None) for each entry of a flat mapping.

    Scalars stay text, for the schema to type. Parsing stops at the first collection, so aliases are never expanded.
    """
    anchors: dict[str | None, Any] = {}
    key: Any = None
    in_mapping = False
    for event in yaml.parse(content, yaml.CBaseLoader):
        if isinstance(event, yaml.MappingStartEvent) and not in_mapping:
            in_mapping = True
        elif isinstance(event, yaml.NodeEvent):
            scalar = anchors.get(event.anchor) if isinstance(event, yaml.AliasEvent) else event
            if not isinstance(scalar, yaml.ScalarEvent) or scalar.tag not in _SCALAR_TAGS:
                problem = f"'{key.value:.60}' must be a single plain value" if key else "expected 'name: value'"
                raise _create_syntax_error(problem, key or event)
            anchors[scalar.anchor] = scalar
            is_null = not scalar.style and scalar.value in _NULL_WORDS
            if not in_mapping:
                if not is_null:
                    raise _create_syntax_error(f"expected 'name: value', not {scalar.value[:40]!r}", event)
            elif key is None:
                key = scalar
            else:
                yield key.start_mark.line + 1, key.value, None if is_null else scalar.value
                key = None


def _read_entries(path: Path) -> list[tuple[int, str, str | None]]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise RtvcError(f"{path} is over {MAX_CONFIG_BYTES // 1024} kB, too large for settings. Check the path.")
        return list(_parse_entries(content))
    except OSError as error:
        raise RtvcError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.reader.ReaderError as error:
        line_number = content.count(b"\n", 0, error.position) + 1
        raise RtvcError(f"{path}, line {line_number}: {error.reason}. Save the file as plain UTF-8 text.") from None
    except yaml.MarkedYAMLError as error:
        is_unterminated = str(error.context).startswith("while scanning") and "tab" not in str(error.problem)
        mark = error.context_mark if is_unterminated else error.problem_mark
        raise RtvcError(f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}. {_SYNTAX_REMEDY}.") from None


def read_config(path: Path) -> dict[str, Any]:
    """Return the validated settings that the file gives. A voice file that it names is looked for beside it first."""
    values: dict[str, Any] = {}
    for line_number, key, text in _read_entries(path):
        try:
            if key in values:
                raise RtvcError(f"'{key}' is set twice. Keep one.")
            if key == "voice" and text and (path.parent / text).is_file():
                text = str(path.parent / text)
            values[key] = Settings.parse_setting(key, text)
        except RtvcError as error:
            raise RtvcError(f"{path}, line {line_number}: {error}") from None
    return values
