"""The tests' end of the link, which trusts nothing that the solution sends.

The solution never takes part in a comparison with the tests' own values. It gives its object's
contents without seeing the other operand, and they are compared here.
"""
from __future__ import annotations

import builtins
import io
import operator
import os
import sys
import types
from typing import Any, Callable, Iterator, NoReturn

from sandgate_link import BINARY, ORDERINGS, Handle, Link
from sandgate_values import Encoder

ARITHMETIC = {*BINARY, *(f"r{name}" for name in BINARY), "neg", "pos", "invert"}
CONVERSIONS = {"int", "float", "index", "round", "abs", "bool", "len", "iter"}
# Asking twice gives the same answer, unless the tests have done something else in between.
REMEMBERED = {"int", "float", "index", "bool", "len", "state"}
# Libraries look for other special attributes, and some would trust them with a memory address.
SPECIAL_ATTRIBUTES = {"__name__", "__qualname__", "__doc__", "__dict__", "__annotations__"}
CHANGES = {"call", "call_patched", "setattr", "delattr", "setitem", "delitem"}
REAL_BUILTINS = {"print": print, "input": input}


class Unsupported(BaseException):
    """The tests do something that cannot work across two processes."""


def is_defined_by_tests(kind: type) -> bool:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return (os.path.dirname(path) == os.path.dirname(__file__)
            and not kind.__module__.startswith("sandgate_") and not hasattr(kind, "assertEqual"))


class Guard(Link):
    def __init__(self, input_fd: int, output_fd: int,
                 on_failure: Callable[[BaseException], NoReturn]) -> None:
        self.on_failure = on_failure
        self.remembered: dict[tuple[str, int], Any] = {}
        # These handles are results of arithmetic with one of the tests' values. The solution has
        # seen that value, as in abs(answer - 0.5), so nothing that it says of them is believed.
        self.tainted: set[int] = set()
        # These tainted handles come from a subtraction, which is how numbers are compared.
        self.differences: set[int] = set()
        # The tests asked for these classes by name, and made these instances of them.
        self.classes: set[int] = set()
        self.instances: set[int] = set()
        # Each handle has claimed this length since the tests last changed anything.
        self.lengths: dict[int, int] = {}
        self.comparing: set[tuple[int, int]] = set()
        self.is_used = False
        self.is_serving = False
        super().__init__(input_fd, output_fd)

    def break_off(self, error: BaseException | None) -> NoReturn:
        self.on_failure(RuntimeError(
            "The solution's process ended before the tests did" if error is None
            else f"The solution sent a message that is not valid: {error}"))

    def adopt(self, name: str, error: BaseException, description: str) -> BaseException:
        if not isinstance(error, BaseException):
            raise ValueError("what it raised is not an error")
        # A call that raised this could silently end a loop such as map(solution, inputs).
        if isinstance(error, StopIteration) and name != "next":
            error = RuntimeError("The solution raised StopIteration")
        vars(error)["_solution_traceback"] = str.__str__(description)
        return error

    def answer(self, *request: Any) -> None:
        was_serving, self.is_serving = self.is_serving, True
        try:
            super().answer(*request)
        finally:
            self.is_serving = was_serving

    def encode(self, value: Any, encoder: Encoder) -> Any:
        """Refuses an object whose methods the solution would need, and may not have."""
        kind = type(value)
        path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        if "-packages/" in path and not (self.is_serving or callable(value)
                                         or hasattr(kind, "__next__")):
            raise Unsupported(f"hidden tests cannot pass a {kind.__name__} to the solution")
        return super().encode(value, encoder)

    def keeps_containers(self, name: str, arguments: tuple[Any, ...], value: Any) -> bool | None:
        if self.is_serving:
            return None
        is_plain_call = (name.startswith("call") and type(arguments[0]).__name__ == "function"
                         and not isinstance(value, Handle))
        return name != "state" and not is_plain_call

    def serve(self, name: str, arguments: list[Any]) -> Any:
        """Lets the solution use what the tests passed to it, and reach nothing through that."""
        if id(arguments[0]) not in self.exported or not self.permits(name, *arguments):
            raise AttributeError(f"The tests' object does not allow '{name}'")
        try:
            return super().serve(name, arguments)
        except AssertionError as error:
            self.on_failure(error)

    @staticmethod
    def permits(name: str, target: Any, *rest: Any) -> bool:
        kind = type(target)
        is_own = is_defined_by_tests(kind)
        if name not in ("getattr", "setattr", "delattr"):
            return is_own or name in ("call", "iter", "next", "hash", "eq", "bool")
        if type(rest[0]) is not str or rest[0].startswith("_"):
            return False
        if name == "getattr":
            is_mock = isinstance(target, getattr(sys.modules.get("unittest.mock"),
                                                 "NonCallableMock", ()))
            return (is_own or kind in (io.StringIO, io.BytesIO, types.SimpleNamespace)
                    or (is_mock and not hasattr(kind, rest[0]) and rest[0] != "method_calls"))
        return is_own and not callable(getattr(kind, rest[0], None))

    def ask(self, name: str, *arguments: Any) -> Any:
        self.is_used |= name not in ("load", "getattr") or (
            name == "getattr" and type(arguments[0]).__name__ != "module")
        if name in CHANGES or (name == "next" and id(arguments[0]) in self.lengths):
            self.lengths = {}
        if name not in REMEMBERED:
            self.remembered.clear()
            return super().ask(name, *arguments)
        key = (name, id(arguments[0]))
        if key not in self.remembered:
            self.remembered[key] = super().ask(name, *arguments)
        return self.remembered[key]

    def operate(self, name: str, handle: Any, *arguments: Any) -> Any:
        if name in ARITHMETIC:
            return self.compute(name, handle, *arguments)
        if name in CONVERSIONS and id(handle) in self.tainted:
            raise TypeError(f"Hidden tests cannot trust {name}() of a {type(handle).__name__} that "
                            "was computed from their own value")
        if name in ORDERINGS:
            return self.order(name, handle, *arguments)
        own: dict[str, Callable[..., Any]] = {
            "eq": self.equal, "hash": self.hash, "contains": self.contains, "call": self.call,
            "instancecheck": self.is_instance, "exit": self.exit, "getattr": self.attribute,
            "len": self.length, "iter": self.iterate, "reversed": self.iterate_backwards}
        return own[name](handle, *arguments) if name in own else self.ask(name, handle, *arguments)

    def length(self, handle: Any) -> Any:
        self.lengths[id(handle)] = length = self.ask("len", handle)
        return length

    def iterate(self, handle: Any, name: str = "iter") -> Any:
        """An object must give as many items as it has claimed, or zip would check none."""
        claimed = self.lengths.pop(id(handle), None)
        lengths, iterator = self.lengths, self.ask(name, handle)

        def counted() -> Iterator[Any]:
            count = 0
            for item in iterator:
                count += 1
                yield item
            if count != claimed and lengths is self.lengths:
                raise AssertionError(f"An object whose length is {claimed} gave {count} items")

        if claimed is not None and iterator is not handle:
            self.lengths[id(handle)] = claimed
        return iterator if claimed is None else counted()

    def iterate_backwards(self, handle: Any) -> Any:
        return self.iterate(handle, "reversed")

    def call(self, handle: Any, arguments: Any, keywords: Any) -> Any:
        """If the tests have replaced print, input or a standard stream, the solution uses those."""
        patches = {name: getattr(builtins, name) for name, real in REAL_BUILTINS.items()
                   if getattr(builtins, name) is not real}
        if sys.stdout is not sys.__stdout__:
            patches["write"] = sys.stdout.write
        if sys.stdin is not sys.__stdin__:
            patches["stdin"] = sys.stdin
        result = (self.ask("call_patched", handle, arguments, keywords, patches) if patches
                  else self.ask("call", handle, arguments, keywords))
        if id(handle) in self.classes and isinstance(result, Handle):
            self.instances.add(id(result))
        return result

    def attribute(self, handle: Any, name: str) -> Any:
        # This keeps pytest and doctest from taking a handle for one of their own objects.
        if name.startswith(("_pytest", "_fixture_")) or (
                name.startswith("__") and name not in SPECIAL_ATTRIBUTES):
            raise AttributeError(name)
        value = self.ask("getattr", handle, name)
        if id(handle) in self.differences and isinstance(value, Handle):
            raise TypeError(f"Hidden tests cannot trust '{name}' of a difference between a "
                            f"{type(handle).__name__} and their own value")
        return value

    def compute(self, name: str, handle: Any, *others: Any) -> Any:
        result = self.ask(name, handle, *others)
        operands = (handle, *others)
        if all(isinstance(one, Handle) and id(one) not in self.tainted for one in operands):
            return result
        if not isinstance(result, Handle):
            raise TypeError(f"Hidden tests cannot trust what a {type(handle).__name__} says of "
                            "arithmetic with their own value")
        self.tainted.add(id(result))
        if name in ("sub", "rsub") or any(id(one) in self.differences for one in operands):
            self.differences.add(id(result))
        return result

    def state(self, value: Any) -> tuple[Any, Any]:
        """Returns an object's class and fields, or None and a plain value that it stands for."""
        if not isinstance(value, Handle):
            return None, value
        kind, contents = self.ask("state", value)
        is_plain = kind is None and not isinstance(contents, Handle)
        return (None, contents) if is_plain else (kind or value, contents)

    def equal(self, handle: Any, other: Any) -> Any:
        pair = (id(handle), id(other))
        if handle is other or pair in self.comparing:
            return True
        if id(handle) in self.tainted and not isinstance(other, Handle):
            return False
        (kind, contents), (other_kind, other_contents) = self.state(handle), self.state(other)
        if kind is not other_kind or (kind is not None and type(contents) is not dict):
            return False
        self.comparing.add(pair)
        try:
            return contents == other_contents
        finally:
            self.comparing.discard(pair)

    def hash(self, handle: Any) -> int:
        kind, contents = self.state(handle)
        return hash(contents) if kind is None else id(handle if contents is None else kind)

    def order(self, name: str, handle: Any, other: Any) -> Any:
        if id(handle) in self.tainted or id(other) in self.tainted:
            return NotImplemented
        kind, contents = self.state(handle)
        if kind is None:
            return getattr(operator, name)(contents, other)
        return self.ask(name, handle, other) if isinstance(other, Handle) else NotImplemented

    def contains(self, handle: Any, item: Any) -> bool:
        if id(handle) in self.instances:
            return self.ask("contains", handle, item) is True
        if not hasattr(type(handle), "__iter__"):
            raise TypeError(f"Hidden tests cannot trust 'in' on a {type(handle).__name__}, since "
                            "it cannot be iterated over")
        return item in iter(handle)

    def is_instance(self, kind: Any, value: Any) -> bool:
        if isinstance(value, Handle) or hasattr(type(value), "_original"):
            return self.ask("instancecheck", kind, value) is True
        return False

    def exit(self, handle: Any, error: BaseException | None) -> bool:
        """A context manager may swallow only an error that the tests raised on purpose."""
        return (self.ask("exit", handle, error) is True and not isinstance(error, AssertionError)
                and not hasattr(error, "_solution_traceback"))

    def handle_members(self, type_name: str, names: set[str]) -> dict[str, Any]:
        def refuse_subclass(*_: Any) -> NoReturn:
            raise Unsupported("hidden tests cannot make a subclass of the solution's class")

        # Python would otherwise iterate with __getitem__, and so avoid the count in `iterate`.
        implied = {"iter", "reversed"} if {"getitem", "len"} <= names else set()
        members = super().handle_members(type_name, names | implied | {"eq", "hash"})
        members["__mro_entries__"] = refuse_subclass
        if type_name == "generator":
            members["__class__"] = types.GeneratorType
        return members
