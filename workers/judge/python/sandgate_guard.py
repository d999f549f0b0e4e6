"""The tests' end of the link, which trusts nothing that the solution sends.

The solution never takes part in a comparison with the tests' own values. It gives its object's
contents without seeing the other operand, and they are compared here.
"""
from __future__ import annotations

import builtins
import io
import operator
import sys
import types
from typing import Any, Callable, NoReturn

from sandgate_link import BINARY, ORDERINGS, Handle, Link

ARITHMETIC = {*BINARY, *(f"r{name}" for name in BINARY), "neg", "pos", "invert"}
CONVERSIONS = {"int", "float", "index", "round", "abs", "bool", "len", "iter"}
# Asking twice gives the same answer, unless the tests have done something else in between.
REMEMBERED = {"int", "float", "index", "bool", "len", "state"}
# Libraries look for other special attributes, and some would trust them with a memory address.
SPECIAL_ATTRIBUTES = {"__name__", "__qualname__", "__doc__", "__dict__", "__annotations__"}
REAL_BUILTINS = {"print": print, "input": input}


class Unsupported(BaseException):
    """The tests do something that cannot work across two processes."""


class Guard(Link):
    def __init__(self, input_fd: int, output_fd: int,
                 on_failure: Callable[[BaseException], NoReturn]) -> None:
        self.on_failure = on_failure
        self.remembered: dict[tuple[str, int], Any] = {}
        # These handles are results of arithmetic with one of the tests' values. The solution has
        # seen that value, as in abs(answer - 0.5), so nothing that it says of them is believed.
        self.tainted: set[int] = set()
        self.comparing: set[tuple[int, int]] = set()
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
        is_own = kind.__module__ == "__main__" and not hasattr(kind, "assertEqual")
        if name not in ("getattr", "setattr", "delattr"):
            return is_own or name in ("call", "iter", "next", "hash", "eq", "bool")
        if type(rest[0]) is not str or rest[0].startswith("_"):
            return False
        if name == "getattr":
            return is_own or kind in (io.StringIO, io.BytesIO, types.SimpleNamespace)
        return is_own and not callable(getattr(kind, rest[0], None))

    def ask(self, name: str, *arguments: Any) -> Any:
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
            "instancecheck": self.is_instance, "exit": self.exit, "getattr": self.attribute}
        return own[name](handle, *arguments) if name in own else self.ask(name, handle, *arguments)

    def call(self, handle: Any, arguments: Any, keywords: Any) -> Any:
        """If the tests have replaced print, input or sys.stdout, the solution uses those."""
        patches = {name: getattr(builtins, name) for name, real in REAL_BUILTINS.items()
                   if getattr(builtins, name) is not real}
        if sys.stdout is not sys.__stdout__:
            patches["write"] = sys.stdout.write
        if patches:
            return self.ask("call_patched", handle, arguments, keywords, patches)
        return self.ask("call", handle, arguments, keywords)

    def attribute(self, handle: Any, name: str) -> Any:
        if name.startswith("__") and name not in SPECIAL_ATTRIBUTES:
            raise AttributeError(name)
        return self.ask("getattr", handle, name)

    def compute(self, name: str, handle: Any, *others: Any) -> Any:
        result = self.ask(name, handle, *others)
        operands = (handle, *others)
        if all(isinstance(one, Handle) and id(one) not in self.tainted for one in operands):
            return result
        if not isinstance(result, Handle):
            raise TypeError(f"Hidden tests cannot trust what a {type(handle).__name__} says of "
                            "arithmetic with their own value")
        self.tainted.add(id(result))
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
        if not hasattr(type(handle), "__iter__"):
            raise TypeError(f"Hidden tests cannot trust 'in' on a {type(handle).__name__}, since "
                            "it cannot be iterated over")
        return item in iter(handle)

    def is_instance(self, kind: Any, value: Any) -> bool:
        if isinstance(value, Handle) or hasattr(type(value), "_original"):
            return self.ask("instancecheck", kind, value) is True
        return False

    def exit(self, handle: Any, error: BaseException | None) -> bool:
        """A context manager may swallow the solution's own errors, but not a failed assertion."""
        return self.ask("exit", handle, error) is True and not isinstance(error, AssertionError)

    def handle_members(self, type_name: str, names: set[str]) -> dict[str, Any]:
        def refuse_subclass(*_: Any) -> NoReturn:
            raise Unsupported("hidden tests cannot make a subclass of the solution's class")

        members = super().handle_members(type_name, names | {"eq", "hash"})
        members["__mro_entries__"] = refuse_subclass
        if type_name == "generator":
            members["__class__"] = types.GeneratorType
        return members
