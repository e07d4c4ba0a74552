"""The source of the client's structs, made from the structs in `schemas`. scripts/specs.py writes it to its file."""

import inspect
import re

from msgspec import NODEFAULT, Struct
from msgspec import inspect as types

from schemas.alerts import AlertEvent
from schemas.events import Event
from schemas.snapshot import Snapshot
from schemas.times import Time

MESSAGES = (Snapshot, Event, AlertEvent)
HEAD = '''"""The snapshot, the events, and their parts. Amounts are exact, and what is unknown is None.

A field that this version does not know is ignored. A word such as `side` or `stage` is a plain `str`, because a later
foliocast may have more of them.
"""

# Generated from foliocast's `schemas` by scripts/specs.py. Do not edit.

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from msgspec import Struct

from foliocast_client._wire import AwareDatetime, Message
'''
PLAIN = {
    types.BoolType: "bool",
    types.DateType: "date",
    types.DecimalType: "Decimal",
    types.IntType: "int",
    types.NoneType: "None",
    types.StrType: "str",
}
UNDOCUMENTED = {"Leg": "One option of a spread. `ratio` is its contracts in one spread."}
"""These have no docstring in `schemas`, where one would change docs/specs."""


def source():
    classes = {}
    for message in MESSAGES:
        annotation(types.type_info(message), classes)
    names = "".join(f'    "{name}",\n' for name in sorted(classes))
    return "\n\n".join([f"{HEAD}\n__all__ = [\n{names}]\n", *classes.values()])


def annotation(kind, classes):
    """How the client spells the type. Each struct in it is added to `classes`, after those that it needs."""
    match kind:
        case types.Metadata():
            return annotation(kind.type, classes)
        case types.UnionType():
            return " | ".join(annotation(member, classes) for member in kind.types)
        case types.ListType() | types.VarTupleType():
            return f"tuple[{annotation(kind.item_type, classes)}, ...]"
        case types.DictType():
            return f"Mapping[{annotation(kind.key_type, classes)}, {annotation(kind.value_type, classes)}]"
        case types.LiteralType() if all(isinstance(value, str) for value in kind.values):
            return "str"
        case types.CustomType() if issubclass(kind.cls, Time):
            return "AwareDatetime"
        case types.StructType():
            name = kind.cls.__name__
            if name not in classes:
                classes[name] = class_source(kind, classes)
            return name
    return PLAIN[type(kind)]


def class_source(struct, classes):
    name = struct.cls.__name__
    base = "Message" if struct.cls in MESSAGES else "Struct"
    docstring = struct.cls.__doc__ or UNDOCUMENTED[name]
    lines = [f"class {name}({base}, frozen=True, kw_only=True):", f'    """{docstring}"""', ""]
    for field in struct.fields:
        lines += comments(struct.cls, field)
        lines.append(f"    {field.encode_name}: {annotation(field.type, classes)}{default(field)}")
    return "\n".join(lines) + "\n"


def comments(cls, field):
    """The comment above the field, and the words that it is known to hold."""
    above = re.search(rf"((?:^    #.*\n)*)^    {field.name}:", inspect.getsource(cls), re.M)
    lines = above[1].splitlines()
    for member in getattr(field.type, "types", [field.type]):
        if isinstance(member, types.LiteralType):
            lines.append(f"    # Known values: {', '.join(member.values)}.")
    return lines


def default(field):
    if field.required:
        return ""
    value = field.default_factory() if field.default is NODEFAULT else field.default
    if isinstance(value, Struct):
        return f" = {type(value).__name__}()"
    if isinstance(value, str):
        return f' = "{value}"'
    if isinstance(value, list):
        return f" = {tuple(value)!r}"
    return f" = {value!r}"
