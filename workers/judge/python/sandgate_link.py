"""Carries calls in both directions between hidden tests and a solution.

Plain values are copied. Any other object stays where it is, and the other side gets a *handle*,
which sends operations back to it. A subclass of Link decides which operations it asks for and
which it serves.
"""
from __future__ import annotations

import _thread
import collections
import copy
import json
import operator
import os
import sys
import types
from typing import Any, Callable, NoReturn

from sandgate_values import Decoder, Encoder, contents_of, is_array

# Whatever Python prints as it starts comes before this line, and is skipped.
GREETING = b"\0sandgate\n"
HEADER_BYTES = 8
JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False)
MESSAGE_BYTES_MAX = 256 << 20
# Every call compares the shared containers with their last contents, so there is a bound on them.
SHARED_CONTAINERS_MAX = 128
SHARED_ITEMS_MAX = 10_000

BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
ORDERINGS = ["lt", "le", "gt", "ge"]


def reflected(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda right, left: function(left, right)


# A handle has the special method of each name, if its object has.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, f"__{name}__") for name in [
        *BINARY, *ORDERINGS, *"eq abs neg pos invert index contains".split(),
        *"getitem setitem delitem".split()]},
    **{f"r{name}": reflected(getattr(operator, f"__{name}__")) for name in BINARY},
    "call": lambda function, arguments, keywords: function(*arguments, **keywords),
    "enter": lambda manager: type(manager).__enter__(manager),
    "exit": lambda manager, error: type(manager).__exit__(
        manager, None if error is None else type(error), error, None),
    "instancecheck": reflected(isinstance), "subclasscheck": reflected(issubclass),
    "iter": iter, "next": next, "reversed": reversed, "len": len, "bool": bool, "hash": hash,
    "str": str, "repr": repr, "format": format, "int": int, "float": float, "round": round,
    "getattr": getattr, "setattr": setattr, "delattr": delattr,
    "copy": copy.copy, "deepcopy": copy.deepcopy,
}
ALWAYS_PRESENT = {"getattr", "setattr", "delattr", "copy", "deepcopy"}
CONTAINER_BASES: dict[str, type] = {"is_list": list, "is_dict": dict, "is_set": set}

# The exceptions of these modules keep their class, if the other side has imported the module too.
EXCEPTION_MODULES = {"json.decoder", "decimal", "re", "statistics", "queue", "_queue", "binascii"}


def shape_of(kind: type) -> list[str]:
    """Returns a type's name, its operations, and the containers that it is a subclass of."""
    return [kind.__name__,
            *(name for name in OPERATIONS
              if any(vars(base).get(f"__{name}__") for base in kind.__mro__)),
            *(name for name, base in CONTAINER_BASES.items() if issubclass(kind, base))]


# Every job needs these, so they are worked out before a snapshot of this module is taken.
COMMON_SHAPES: dict[type, list[str]] = {
    kind: shape_of(kind) for kind in (types.ModuleType, types.FunctionType)}


class Handle:
    """Stands for an object on the other side. Each kind of object gets a subclass."""

    __slots__ = ()


class Link:
    def __init__(self, input_fd: int, output_fd: int) -> None:
        self.input = open(input_fd, "rb")
        self.output = open(output_fd, "wb")
        self.lock = _thread.RLock()  # type: ignore[attr-defined]
        self.exported: dict[int, Any] = {}
        self.imported: dict[int, Any] = {}
        self.numbers: dict[int, int] = {}  # This maps the id of what was imported to its number.
        # An object may keep a container that it was given, or give out one of its own. Both sides
        # then have a copy, and each call carries the changes to those.
        self.shared: list[Any] = []
        self.shared_contents: list[list[Any]] = []
        self.kept: list[int] = []  # These are the places in `shared` that the next call keeps.
        self.shapes = dict(COMMON_SHAPES)
        self.handle_types: dict[tuple[str, ...], type] = {}
        self.output.write(GREETING)
        self.output.flush()
        while not (line := self.input.readline(MESSAGE_BYTES_MAX)).endswith(GREETING):
            if not line:
                self.break_off(None)

    def break_off(self, error: BaseException | None) -> NoReturn:
        """Ends this process. The other side has gone, or has sent something invalid."""
        os._exit(0)

    def serve(self, name: str, arguments: list[Any]) -> Any:
        return OPERATIONS[name](*arguments)

    def operate(self, name: str, handle: Any, *arguments: Any) -> Any:
        """Carries out one of a handle's special methods."""
        return self.ask(name, handle, *arguments)

    def describe(self, error: BaseException) -> str:
        """Returns what the other side may know of where the error was raised."""
        return ""

    def adopt(self, name: str, error: BaseException, description: str) -> BaseException:
        """Returns the error to raise here, when the other side's operation has raised one."""
        return error

    def keeps_containers(self, name: str, arguments: tuple[Any, ...], value: Any) -> bool | None:
        """Returns whether an operation's containers stay shared. None means that the operation
        does not carry the changes to the shared ones either."""
        return None

    def share(self, containers: list[Any], count: int) -> None:
        """Of the first `count` containers, this keeps the latest that are within the bounds."""
        self.shared, self.shared_contents, self.kept, room = containers, [], [], SHARED_ITEMS_MAX
        for number in reversed(range(count)):
            container = containers[number]
            if len(self.kept) == SHARED_CONTAINERS_MAX:
                break
            if not is_array(container) and len(container) <= room:
                room -= len(container)
                self.kept.insert(0, number)
                self.shared_contents.insert(0, contents_of(container))

    def ask(self, name: str, *arguments: Any) -> Any:
        with self.lock:
            kept = None if self.keeps_containers(name, arguments, None) is None else self.kept
            encoder = Encoder(self, [self.shared[number] for number in kept or ()])
            own_changes = encoder.encode_changes(self.shared_contents if kept else [])
            self.send(["ask", name, kept, own_changes, encoder.encode_all(list(arguments))])
            reply = self.serve_until_reply()
            try:
                decoder = Decoder(self, encoder.containers)
                _, changes, encoded, description = reply
                decoder.apply_changes(changes)
                value = decoder.decode(encoded)
                if kept is not None:
                    keeps = self.keeps_containers(name, arguments, value)
                    self.share(decoder.containers, len(decoder.containers if keeps else kept))
                if description is None:
                    return value
                error = self.adopt(name, value, description)
            except Exception as invalid:
                self.break_off(invalid)
        raise error

    def send(self, message: list[Any]) -> None:
        body = JSON.encode(message).encode(errors="surrogatepass")
        try:
            self.output.write(len(body).to_bytes(HEADER_BYTES, "big") + body)
            self.output.flush()
        except OSError:
            self.break_off(None)

    def serve_until_reply(self) -> Any:
        while True:
            try:
                header = self.input.read(HEADER_BYTES)
                if not header:
                    self.break_off(None)
                if int.from_bytes(header, "big") > MESSAGE_BYTES_MAX:
                    raise ValueError("it is over the limit of 256 MiB")
                message = json.loads(self.input.read(int.from_bytes(header, "big")).decode(
                    errors="surrogatepass"))
                if message[0] != "ask":
                    return message
                _, name, kept, changes, encoded = message
                decoder = self.decoder_for(kept)
                decoder.apply_changes(changes)
                arguments = decoder.decode_all(encoded)
            except Exception as invalid:
                self.break_off(invalid)
            self.answer(name, arguments, decoder.containers, kept is not None)

    def decoder_for(self, kept: list[int] | None) -> Decoder:
        """Returns the decoder for a request. Only the solution's side accepts `kept`."""
        if kept is not None:
            raise ValueError("it names shared containers")
        return Decoder(self)

    def answer(self, name: str, arguments: list[Any], containers: list[Any], shares: bool) -> None:
        originals = [contents_of(container) for container in containers]

        def reply(value: Any, description: str | None) -> None:
            encoder = Encoder(self, containers)
            changes = encoder.encode_changes(originals)
            self.send(["reply", changes, encoder.encode(value), description])
            if shares:
                self.shared = encoder.containers

        try:
            reply(self.serve(name, arguments), None)
        except BaseException as error:
            reply(error, self.describe(error))

    def export(self, value: Any) -> int:
        self.exported[id(value)] = value
        return id(value)

    def encode(self, value: Any, encoder: Encoder) -> Any:
        kind = type(value)
        if id(value) in self.numbers:
            return ["yours", self.numbers[id(value)]]
        if issubclass(kind, BaseException):
            return ["error", encoder.encode(kind), encoder.encode(value.args),
                    encoder.encode(dict(vars(value))), str(value)]
        if issubclass(kind, type) and issubclass(value, BaseException):
            # Only one base is sent, so that one class cannot pass for every kind of error.
            base = next(base for base in value.__bases__ if issubclass(base, BaseException))
            return ["error_type", self.export(value), value.__module__, value.__name__,
                    encoder.encode(base)]
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return ["named", self.encode(vars(kind).get("_original", kind), encoder), kind.__name__,
                    list(value._fields), encoder.encode_all(list(tuple.__iter__(value)))]
        if issubclass(kind, types.CoroutineType):
            return ["coroutine", self.export(value)]
        if kind not in self.shapes:
            self.shapes[kind] = shape_of(kind)
        return ["object", self.export(value), self.shapes[kind]]

    def decode(self, tag: str, parts: list[Any], decoder: Decoder) -> Any:
        if tag == "yours":
            return self.exported[parts[0]]
        if tag == "error":
            return error_of(*decoder.decode_all(parts))
        if tag == "named":
            original, name, fields, items = decoder.decode(parts[0]), *parts[1:]
            return tuple.__new__(self.named_type(original, name, fields), decoder.decode_all(items))
        if tag == "coroutine":
            return self.await_remotely(self.decode("object", [parts[0], ["coroutine"]], decoder))
        if tag not in ("object", "error_type"):
            raise ValueError(f"it has the unknown tag {tag!r}")

        # The base is decoded every time, so that both sides count the same containers.
        number, made = parts[0], None
        if tag == "error_type":
            made = error_type_of(parts[1], parts[2], decoder.decode(parts[3]))
        if number not in self.imported:
            self.imported[number] = made or self.handle_type(*parts[1])()
            self.numbers[id(self.imported[number])] = number
        return self.imported[number]

    async def await_remotely(self, handle: Any) -> Any:
        return self.ask("await", handle)

    def named_type(self, original: Any, name: str, fields: list[str]) -> Any:
        """Returns the type for a named tuple. Its methods are those of its original class."""
        if id(original) in self.exported:
            return original
        key = ("named", str(id(original)), name, *fields)
        if key not in self.handle_types:
            plain = getattr(collections, "namedtuple")(name, fields, rename=True)
            self.handle_types[key] = type(name, (plain,), {
                "_original": original, "__getattr__": self.method("getattr")})
        return self.handle_types[key]

    def method(self, name: str) -> Callable[..., Any]:
        if name == "call":
            return lambda *values, **keywords: self.operate(name, values[0], values[1:], keywords)
        if name == "deepcopy":
            return lambda handle, _: self.operate(name, handle)
        if name == "exit":
            return lambda handle, _, error, traceback: self.operate(name, handle, error)
        return lambda handle, *arguments: self.operate(name, handle, *arguments)

    def handle_type(self, type_name: str, *names: str) -> type:
        key = ("object", type_name, *names)
        if key not in self.handle_types:
            members = self.handle_members(type_name, ALWAYS_PRESENT | ({*names} & {*OPERATIONS}))
            for name in {*names} & {*CONTAINER_BASES}:
                members["__class__"] = CONTAINER_BASES[name]  # This is for isinstance.
            self.handle_types[key] = type(type_name, (Handle,), members)
        return self.handle_types[key]

    def handle_members(self, type_name: str, names: set[str]) -> dict[str, Any]:
        return {"__slots__": (), **{f"__{name}__": self.method(name) for name in names}}


def error_type_of(module: str, name: str, base: Any) -> type:
    known = getattr(sys.modules.get(module), name, None) if module in EXCEPTION_MODULES else None
    if isinstance(known, type) and issubclass(known, Exception):
        return known
    if not (isinstance(base, type) and issubclass(base, BaseException)):
        raise ValueError("an error's base is not an error")
    return type(name, (base,), {"__str__": lambda error: vars(error).get("_text", "")
                                or BaseException.__str__(error)})


def error_of(kind: Any, arguments: Any, attributes: Any, text: Any) -> BaseException:
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        raise ValueError("an error's class is not an error")
    try:
        error: BaseException = kind(*arguments) if kind.__module__ == "builtins" else kind.__new__(
            kind, *arguments)
    except TypeError:
        error = BaseException.__new__(kind, *arguments)
    vars(error).update({name: value for name, value in dict.items(attributes)
                        if type(name) is str and name[:1] != "_" and not hasattr(kind, name)},
                       _text=str.__str__(text))
    return error
