"""The values in a model file: labels that keep their types, and checks of what was read."""

import math
from collections.abc import Collection, Hashable
from datetime import date, datetime
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import pandas as pd

from ..support.wording import listing, plain

Value = TypeVar("Value")
Record = dict[str, Any]


def label_to_json(label: Any) -> Any:
    """JSON's own value where it has one, and else an object that names the type."""
    label = plain(label)
    # Types must match exactly: an enum or a named tuple would come back as something else.
    kind = type(label)
    if kind in (str, int, bool):
        return label
    if kind is float:
        return label if math.isfinite(label) else {"float": repr(label)}
    if kind is tuple:
        return {"tuple": [label_to_json(item) for item in label]}
    if kind is date:
        return {"date": label.isoformat()}
    if kind is datetime:
        return {"datetime": label.isoformat(), "zone": _zone_name(label)}
    if kind is pd.Timestamp:
        return {"timestamp": label.isoformat(), "zone": _zone_name(label), "unit": label.unit}
    if kind is pd.Interval:
        return {"interval": [label_to_json(label.left), label_to_json(label.right)], "closed": label.closed}
    raise TypeError(
        f"{label!r} has the type {kind.__name__}, which a model file cannot hold. "
        "Use text, numbers, booleans, tuples, dates, timestamps or intervals."
    )


def label_from_json(value: Any) -> Hashable:
    match value:
        case str() | int() | float():
            return value
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(label_from_json(item) for item in items)
        case {"date": str(text)}:
            return date.fromisoformat(text)
        case {"datetime": str(text), "zone": zone}:
            return _in_zone(datetime.fromisoformat(text), zone)
        case {"timestamp": str(text), "zone": zone, "unit": unit}:
            return _in_zone(pd.Timestamp(text).as_unit(unit), zone)
        case {"interval": [left, right], "closed": closed}:
            ends: list[Any] = [label_from_json(left), label_from_json(right)]
            return pd.Interval(ends[0], ends[1], closed)
    raise ValueError(f"{value!r} is not a label")


def _zone_name(moment: datetime) -> str | None:
    """ISO text holds only the offset, which is all there is to other kinds of zone."""
    # Before pandas 3, a timestamp's zone is one of pytz's.
    return moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else getattr(moment.tzinfo, "zone", None)


def _in_zone(moment: datetime, zone: str | None) -> datetime:
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


def typed(value: object, kind: type[Value], what: str) -> Value:
    """Python would take the text "no" as true, and "ab" as a list of two letters."""
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, not a {type(value).__name__}")
    return value


def with_known_fields(value: object, fields: Collection[str], what: str) -> Record:
    """A field that this version does not know may change the model, so it cannot be passed over."""
    record: Record = typed(value, dict, what)
    if unknown := record.keys() - fields:
        raise ValueError(f"{what} has the unknown field {listing(unknown)}")
    return record
