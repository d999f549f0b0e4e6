"""Runs in the solution's sandbox. It loads solution.py, and does what the hidden tests ask.

Nothing here is trusted, since the solution can change all of it. Requests arrive on descriptor 0,
and replies leave on descriptor 2.
"""
from __future__ import annotations

import builtins
import collections
import collections.abc
import contextlib
import enum
import io
import os
import sys
import types
from typing import Any, Callable

from sandgate_link import Link
from sandgate_values import Decoder, base_value

PATH = os.path.join(os.path.dirname(__file__), "solution.py")
# An object of the first type is compared as a value of the second.
PLAIN_TYPES: list[tuple[Any, type]] = [
    (collections.abc.Mapping, dict), (collections.abc.Set, set),
    ((list, collections.UserList), list), (collections.deque, collections.deque),
    (collections.UserString, str),
]


class Writer(io.StringIO):
    def __init__(self, write: Callable[[str], Any]) -> None:
        super().__init__()
        self.forward = write

    def write(self, text: str) -> int:
        self.forward(text)
        return len(text)


def load() -> types.ModuleType:
    module = sys.modules["solution"] = types.ModuleType("solution")
    module.__file__ = PATH
    with open(PATH, "rb") as file:
        code = compile(file.read(), PATH, "exec", dont_inherit=True)
    # A demonstration may end with sys.exit or unittest.main. What it has defined is still tested.
    with contextlib.suppress(SystemExit):
        exec(code, vars(module))
    return module


def fields_of(value: Any) -> dict[str, Any]:
    declared = getattr(value, "__dataclass_fields__", None)
    if declared is not None:
        return {name: getattr(value, name) for name, field in declared.items() if field.compare}
    slots = [name for kind in type(value).__mro__ for name, member in vars(kind).items()
             if isinstance(member, types.MemberDescriptorType) and hasattr(value, name)]
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots}}


def state_of(value: Any) -> tuple[Any, Any]:
    """Returns what the tests compare. An object that has no fields equals only itself."""
    if isinstance(value, enum.Enum) and base_value(value) is not value:
        return None, base_value(value)
    for abstract, plain in PLAIN_TYPES:
        if isinstance(value, abstract):
            return None, plain(value)
    is_comparable = isinstance(type(value).__eq__, types.FunctionType)
    return type(value), (fields_of(value) or None) if is_comparable else None


def call_patched(function: Any, arguments: Any, keywords: Any, patches: dict[str, Any]) -> Any:
    with contextlib.ExitStack() as stack:
        for name, patch in patches.items():
            if name == "write":
                stack.enter_context(contextlib.redirect_stdout(Writer(patch)))
            else:
                owner = sys if name == "stdin" else builtins
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, patch)
        return function(*arguments, **keywords)


def complete(coroutine: Any) -> Any:
    import asyncio
    return asyncio.run(coroutine)


class Server(Link):
    OWN: dict[str, Callable[..., Any]] = {
        "load": load, "state": state_of, "call_patched": call_patched, "await": complete}

    def serve(self, name: str, arguments: list[Any]) -> Any:
        return self.OWN[name](*arguments) if name in self.OWN else super().serve(name, arguments)

    def decoder_for(self, kept: list[int] | None) -> Decoder:
        return Decoder(self, [self.shared[number] for number in kept or ()])

    def describe(self, error: BaseException) -> str:
        if isinstance(error, (StopIteration, AttributeError)) and not any_frame_in_solution(error):
            return ""
        import traceback
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)
                  if frame.filename != __file__ and "sandgate_" not in frame.filename]
        return "".join(traceback.StackSummary.from_list(frames).format())


def any_frame_in_solution(error: BaseException) -> bool:
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_code.co_filename != PATH:
        entry = entry.tb_next
    return entry is not None


def main() -> None:
    input_fd, output_fd = os.dup(0), os.dup(2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(1, 2)
    Server(input_fd, output_fd).serve_until_reply()
