"""Every public object documents its parameters and its result in numpydoc's style, and has a short signature."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence

import pytest

from .test_reference import MODULES, PACKAGES, public_values

# scikit-learn adds the setters, and `from_tables` takes the engine's arrays.
NOT_FOR_USERS = re.compile(r"_.*|set_\w+_request|from_tables|collect|rows|with_fixed")

# An alias such as ArrayLike expands to several times this, unless its module postpones annotations.
LONGEST_ANNOTATION = 80


def documented_objects():
    """Functions and classes, and the methods that a class itself defines and documents."""
    packages = [*PACKAGES, *MODULES]
    public = {name: value for package in packages for name, value in public_values(package).items() if callable(value)}
    for name, value in public.items():
        yield name, value
        for member, attribute in vars(value).items() if inspect.isclass(value) else ():
            is_method = inspect.isfunction(attribute) or isinstance(attribute, classmethod | staticmethod)
            if is_method and attribute.__doc__ and not NOT_FOR_USERS.fullmatch(member):
                yield f"{name}.{member}", getattr(value, member)


def sections(value):
    """The names of the entries under each heading of the docstring. An entry counts only if it is described."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__), flags=re.MULTILINE)
    return {
        heading: {
            name.strip(" *")
            for line in re.findall(r"^(\S.*)\n +\S", text, re.MULTILINE)
            for name in line.split(":")[0].split(",")
        }
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    }


def faults(value):
    if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):  # A record makes up its own.
        yield "has no docstring"
        return
    is_class = inspect.isclass(value)
    if is_class and (issubclass(value, BaseException) or getattr(value, "_is_protocol", False)):
        return
    signature, found = inspect.signature(value), sections(value)
    parameters = {name for name in signature.parameters if not re.fullmatch("self|_.*", name)}
    documented = found.get("Parameters", set())
    # A result is not built by its user, so its fields are described as attributes.
    if missing := parameters - documented - (found.get("Attributes", set()) if is_class else set()):
        yield f"does not describe {sorted(missing)}"
    if unknown := documented - parameters:
        yield f"describes {sorted(unknown)}, which it does not take"
    if not is_class and signature.return_annotation not in (None, "None") and not found.get("Returns"):
        yield "has no Returns"
    annotations = [signature.return_annotation, *(each.annotation for each in signature.parameters.values())]
    shown = [each if isinstance(each, str) else inspect.formatannotation(each) for each in annotations]
    if any(len(text) > LONGEST_ANNOTATION for text in shown):
        yield "has a long signature: add `from __future__ import annotations` to its module"


OBJECTS = dict(documented_objects())


@pytest.mark.parametrize("name", OBJECTS)
def test_a_public_object_is_documented(name):
    assert list(faults(OBJECTS[name])) == []


def test_each_kind_of_fault_is_noticed():
    table = Mapping[str, Sequence[float]] | Sequence[Mapping[str, float]] | Callable[[], Sequence[float]]

    def careless(rows: table, seed=None) -> float:
        """Parameters
        ----------
        seed, size
            Something.
        """

    assert [fault.split(":")[0] for fault in faults(careless)] == [
        "does not describe ['rows']",
        "describes ['size'], which it does not take",
        "has no Returns",
        "has a long signature",
    ]
