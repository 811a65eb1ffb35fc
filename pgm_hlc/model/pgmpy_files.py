"""pgmpy's file formats, in UTF-8 on every system, and with no name rewritten in silence."""

import re
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pgmpy.base import DAG

from ..core.entries import ENTRY
from ..core.pgmpy_io import read_network
from ..support.atomic import FilePath, atomic_path

FILE_TYPES = ("bif", "net", "uai", "xdsl", "xmlbif")

# Every format keeps such names, which spares a slow reading back.
_PLAIN = re.compile(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*")


def write(model: DAG, path: FilePath, filetype: str) -> None:
    names = _names(model)
    model = model.copy()
    for attributes in model.nodes.values():
        attributes.pop(ENTRY, None)  # pgmpy would write it unquoted, and a wording can hold any character.
    is_safe = filetype == "uai" or all(_PLAIN.fullmatch(name) for pair in names for name in pair)  # UAI has no names.
    with TemporaryDirectory() as folder:
        trial = Path(folder, "model")
        try:
            writer = _pgmpy_class(filetype, "Writer")(model)
            if filetype == "xdsl":  # It has no text, but writes bytes.
                writer.write(trial)
            else:
                trial.write_text(str(writer), encoding="utf-8")
            lost = set() if is_safe else names - _names(read(trial, filetype))
        except (TypeError, ValueError) as error:
            raise ValueError(f"The {filetype} format cannot hold this model's names. Save it as .json.") from error
        if lost:
            node, state = min(lost)
            raise ValueError(f"The {filetype} format would rename {node!r} or its {state!r}. Save the model as .json.")
        with atomic_path(path) as draft:
            draft.write_bytes(trial.read_bytes())


def read(path: Path, filetype: str, state_name_type: type = str) -> DAG:
    try:
        # XML names its own encoding.
        source = {"path": path} if filetype in ("xdsl", "xmlbif") else {"string": path.read_text("utf-8-sig")}
        reader = _pgmpy_class(filetype, "Reader")(**source)
        network = reader.get_model(state_name_type) if filetype == "bif" else reader.get_model()
        for attributes in network.nodes.values():
            attributes.clear()  # pgmpy reads roles and cardinalities back as text, which it cannot use.
        read_network(network)  # Raises unless every node has a table of probabilities.
    except (MemoryError, OSError):
        raise
    except Exception as error:  # pgmpy's readers fail on damage in whichever way they meet it.
        raise ValueError(f"{path} cannot be read as a tree in the {filetype} format: {error}") from error
    return network


def _pgmpy_class(filetype: str, role: str) -> Any:
    """Imported on demand, which saves every other use the time."""
    return getattr(import_module("pgmpy.readwrite"), filetype.upper() + role)


def _names(network: DAG) -> set[tuple[str, str]]:
    return {(str(node), str(state)) for node, states in read_network(network)[0].states.items() for state in states}
