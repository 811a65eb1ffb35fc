"""The JSON model file as text. `document` says what is in it."""

import json
import re
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

from pgmpy.base import DAG

from ..core.declarations import UnknownFamilyError
from ..data.json_labels import Record
from ..support.atomic import FilePath, atomic_path
from ..support.limits import MAX_NESTING, check_limit
from .document import Model, read_document, write_document
from .migrations import MIGRATIONS

FORMAT = "pgm-hlc"
VERSION = 3

_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]+', re.DOTALL)


def write_json(model: DAG, path: FilePath) -> None:
    try:
        fields = {"format": FORMAT, "version": VERSION, **write_document(model)}
    except TypeError as error:
        raise ValueError(f"The model cannot be saved: {error}") from None
    lines = (f'  "{name}": {_one_per_line(value)}' for name, value in fields.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    _check_nesting(text, "The model")
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_json(path: FilePath, model_class: Callable[..., Model]) -> Model:
    """Read a model file into `model_class`, which takes the arguments of `LatentTreeModel`."""
    document = _parse(path)
    try:
        for version in range(document["version"], VERSION):
            document = MIGRATIONS[version](document)
        return read_document(document, model_class)
    except UnknownFamilyError as error:
        raise UnknownFamilyError(f"The model file {path} has an unknown family. {error}") from None
    except (ArithmeticError, LookupError, OSError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"The model file {path} is damaged: {reason}. Restore it, or save the model again.") from error


def _one_per_line(value: Any) -> str:
    """JSON that people can read and compare. `indent=` would give each number a line."""
    if not isinstance(value, list) or not value:
        return json.dumps(value, ensure_ascii=False)
    return "[" + ",".join(f"\n    {json.dumps(item, ensure_ascii=False)}" for item in value) + "\n  ]"


def _parse(path: FilePath) -> Record:
    content = Path(path).read_bytes()
    _check_nesting(content.decode(json.detect_encoding(content), errors="replace"), path)
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ValueError(f"The model file {path} is damaged: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a {FORMAT} model file. Give a file that HLCModel.save wrote.")
    version = document.get("version")
    if type(version) is not int or not 1 <= version <= VERSION:
        raise ValueError(
            f"{path} has version {version!r} of the model format, but this pgm-hlc reads versions 1 to {VERSION}. "
            "Upgrade pgm-hlc to read a newer file."
        )
    return document


def _check_nesting(text: str, subject: object) -> None:
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    check_limit(subject, max(depths, default=0), "levels of nesting", MAX_NESTING, "Use simpler labels.")


def _without_repeats(fields: list[tuple[str, Any]]) -> Record:
    record = dict(fields)
    if len(record) < len(fields):
        raise ValueError("an object has the same field twice")
    return record
