"""Converts Python values to and from JSON, for calls between hidden tests and a solution.

A value is either itself, or a list that starts with a tag. Decoding builds only standard types, so
it is safe whatever the other side sends. Any other object is left to `Objects`.
"""
from __future__ import annotations

import builtins
import collections
import enum
import importlib
import operator
import re
import sys
from typing import Any, Callable, Iterable, Protocol

# JSON cannot hold an integer of any size, because Python refuses to parse thousands of digits.
INTEGER_MAX = 1 << 63
SIMPLE = {type(None), bool, float, str}

# These are copied, and a call's changes to them are copied back.
MUTABLE: dict[str, type] = {kind.__name__: kind for kind in (
    list, dict, set, bytearray, collections.deque, collections.OrderedDict,
    collections.defaultdict, collections.Counter)}
MUTABLE_TYPES = set(MUTABLE.values())

# Each of these is rebuilt by calling its type with the values of these attributes.
RECORDS = {
    ("builtins", "complex"): "real imag",
    ("builtins", "range"): "start stop step",
    ("builtins", "slice"): "start stop step",
    ("fractions", "Fraction"): "numerator denominator",
    ("datetime", "date"): "year month day",
    ("datetime", "time"): "hour minute second microsecond tzinfo",
    ("datetime", "datetime"): "year month day hour minute second microsecond tzinfo",
    ("datetime", "timedelta"): "days seconds microseconds",
}

# Each of these is rebuilt by calling its type with the arguments that the function gives.
CONSTRUCTED: dict[tuple[str, str], Callable[[Any], Iterable[Any]]] = {
    ("decimal", "Decimal"): lambda value: [str(value)],
    ("datetime", "timezone"): lambda value: [value.utcoffset(None)],
    ("zoneinfo", "ZoneInfo"): lambda value: [value.key],
    ("array", "array"): lambda value: [value.typecode, value.tolist()],
    ("pathlib", "PosixPath"): lambda value: [str(value)],
    ("uuid", "UUID"): lambda value: [value.hex],
}

# An instance of a subclass becomes the base's own value, whatever methods it has replaced.
BASES: dict[type, Callable[[Any], Any]] = {
    int: int.__index__, float: float.__float__, str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: lambda value: frozenset(frozenset.__iter__(value)),
}

IMMUTABLE: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple, "frozenset": frozenset,
    "dict_keys": lambda items: dict.fromkeys(items).keys(),
    "dict_values": lambda items: dict(enumerate(items)).values(),
    "dict_items": lambda items: dict(items).items(),
}
ARRAY_KINDS = "biufcSU"


class Objects(Protocol):
    def encode(self, value: Any, encoder: Encoder) -> Any: ...

    def decode(self, tag: str, parts: list[Any], decoder: Decoder) -> Any: ...


def is_array(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def contents_of(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [part for pair in container.items() for part in pair]
    return list(container.ravel().tolist() if is_array(container) else container)


def refill(container: Any, items: list[Any]) -> None:
    if is_array(container):
        container[...] = sys.modules["numpy"].array(items, container.dtype).reshape(container.shape)
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(items[::2], items[1::2]):
            container[key] = value
    elif isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)


def base_value(value: Any) -> Any:
    """Returns the value of a subclass of an immutable type, or else the argument itself."""
    for base, convert in BASES.items():
        if issubclass(type(value), base):
            return convert(value)
    is_scalar = issubclass(type(value), getattr(sys.modules.get("numpy"), "generic", ()))
    return value.item() if is_scalar and type(value.item()) is not type(value) else value


class Encoder:
    """Encodes one message. `containers` lists those that the other side already has."""

    def __init__(self, objects: Objects, containers: Iterable[Any] = ()) -> None:
        self.objects = objects
        self.containers = list(containers)
        self.numbers = {id(container): number for number, container in enumerate(self.containers)}

    def encode_all(self, items: list[Any]) -> list[Any]:
        kinds = set(map(type, items))
        if kinds <= SIMPLE or (kinds == {int} and max(max(items), -min(items)) < INTEGER_MAX):
            return items
        return [self.encode(item) for item in items]

    def encode_changes(self, originals: list[list[Any]]) -> list[Any]:
        """Gives the new contents of each container that the other side sent, or None."""
        pairs = zip(originals, [contents_of(container) for container in self.containers])
        return [None if len(old) == len(new) and all(map(operator.is_, old, new))
                else self.encode_all(new) for old, new in pairs]

    def encode(self, value: Any) -> Any:
        kind = type(value)
        name = (kind.__module__, kind.__name__)
        if kind in SIMPLE:
            return value
        if kind is int:
            return value if abs(value) < INTEGER_MAX else ["int", hex(value)]
        if kind is bytes:
            return ["bytes", value.decode("latin-1")]
        if kind in MUTABLE_TYPES or (is_array(value) and value.dtype.kind in ARRAY_KINDS):
            return self._container(value)
        if name[0] == "builtins" and name[1].replace("odict", "dict") in IMMUTABLE:
            return [name[1].replace("odict", "dict"), self.encode_all(list(value))]
        if kind is re.Pattern:
            return ["pattern", self.encode(value.pattern), value.flags]
        if name in RECORDS:
            return ["make", *name, self.encode_all([getattr(value, attribute)
                                                    for attribute in RECORDS[name].split()])]
        if name in CONSTRUCTED:
            return ["make", *name, self.encode_all(list(CONSTRUCTED[name](value)))]
        if issubclass(kind, type) and getattr(builtins, value.__name__, None) is value:
            return ["type", value.__name__]
        if not issubclass(kind, enum.Enum) and not hasattr(kind, "_fields"):
            plain = base_value(value)
            if plain is not value:
                return self.encode(plain)
        return self.objects.encode(value, self)

    def _container(self, value: Any) -> Any:
        if id(value) in self.numbers:
            return ["again", self.numbers[id(value)]]
        self.numbers[id(value)] = len(self.containers)
        self.containers.append(value)
        if is_array(value):
            setting = [value.dtype.str, value.shape]
        else:
            setting = self.encode(getattr(value, "default_factory", getattr(value, "maxlen", None)))
        return [type(value).__name__, setting, self.encode_all(contents_of(value))]


class Decoder:
    """Decodes one message. `containers` lists those that this side sent."""

    def __init__(self, objects: Objects, containers: Iterable[Any] = ()) -> None:
        self.objects = objects
        self.containers = list(containers)

    def decode_all(self, items: list[Any]) -> list[Any]:
        if type(items) is list and set(map(type, items)) <= SIMPLE | {int}:
            return items
        return [self.decode(item) for item in items]

    def apply_changes(self, changes: list[Any]) -> None:
        for container, items in zip(list(self.containers), changes):
            if items is not None:
                refill(container, self.decode_all(items))

    def decode(self, encoded: Any) -> Any:
        if type(encoded) in SIMPLE or type(encoded) is int:
            return encoded
        tag, *parts = encoded
        if tag in MUTABLE or tag == "ndarray":
            return self._container(tag, *parts)
        if tag in IMMUTABLE:
            return IMMUTABLE[tag](self.decode_all(parts[0]))
        if tag == "pattern":
            return re.compile(self.decode(parts[0]), parts[1])
        if tag == "again":
            return self.containers[parts[0]]
        if tag == "int":
            return int(parts[0], 16)
        if tag == "bytes":
            return str.encode(parts[0], "latin-1")
        if tag == "type" and isinstance(getattr(builtins, parts[0]), type):
            return getattr(builtins, parts[0])
        if tag == "make" and (parts[0], parts[1]) in [*RECORDS, *CONSTRUCTED]:
            return getattr(importlib.import_module(parts[0]), parts[1])(*self.decode_all(parts[2]))
        return self.objects.decode(tag, parts, self)

    def _container(self, tag: str, setting: Any, items: list[Any]) -> Any:
        if tag == "ndarray":
            container = importlib.import_module("numpy").zeros(setting[1], str(setting[0]))
            if container.dtype.kind not in ARRAY_KINDS:
                raise ValueError("the array is not of numbers or text")
        else:
            container = collections.deque(maxlen=setting) if tag == "deque" else MUTABLE[tag]()
        self.containers.append(container)
        if tag == "defaultdict":
            container.default_factory = self.decode(setting)
        refill(container, self.decode_all(items))
        return container
