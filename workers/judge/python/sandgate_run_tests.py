"""Runs in the sandbox of the hidden tests. It runs tests.py, with the solution's names in scope.

The link to the solution is descriptors 0 and 1. The verdict is this program's exit code, and the
file "report" has the number of the line that failed, and then a message.
"""
from __future__ import annotations

import ast
import builtins
import importlib
import os
import sys
import types
from typing import Any, NoReturn

from sandgate_discovery import Discovery, Source
from sandgate_guard import Guard, Unsupported
from sandgate_link import Handle

# workers/judge/protocol.c has the same numbers.
PASSED, WRONG, RAISED, BROKEN = range(42, 46)
PATH = os.path.join(os.path.dirname(__file__), "tests.py")
REPORT_PATH = os.path.abspath("report")
MESSAGE_LENGTH_MAX = 2000
SHARED_PATCHES = {"builtins.print", "builtins.input", "sys.stdin", "sys.stdout"}
MODULE_ALIASES = {"np": "numpy", "pd": "pandas"}
COMMON_MODULES = "math cmath sys re random string collections itertools datetime copy".split()


def report(line: int, message: str) -> None:
    with open(REPORT_PATH, "w", encoding="utf-8", errors="replace") as file:
        file.write(f"{line}\n{message[:MESSAGE_LENGTH_MAX]}")


def finish(code: int, line: int = 0, message: str = "") -> NoReturn:
    try:
        report(line, message)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream is not None:
                stream.flush()
    finally:
        os._exit(code)


def fail(error: BaseException) -> NoReturn:
    import traceback

    frames = [frame for frame in (*traceback.extract_stack(),
                                  *traceback.extract_tb(error.__traceback__))
              if frame.filename == PATH]
    line = (frames[-1].lineno or 0) if frames else 0
    remote = vars(error).get("_solution_traceback")
    try:
        summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    except Exception:
        summary = type(error).__name__
    stack = "".join(traceback.StackSummary.from_list(frames).format())
    print(f"Traceback (most recent call last):\n{stack}{remote or ''}{summary}",
          file=sys.__stderr__)

    is_missing_module = isinstance(error, ImportError) and error.name != "solution"
    if remote is None and (is_missing_module or isinstance(error, Unsupported)):
        finish(BROKEN, line, f"line {line}: {error}." if line else f"{error}.")
    place = f"Line {line} of the tests failed: {frames[-1].line}\n" if frames else ""
    is_wrong = remote is None and (isinstance(error, AssertionError)
                                   or type(error).__module__ in ("_pytest.outcomes", "builtins")
                                   and type(error).__name__ == "Failed")
    finish(WRONG if is_wrong else RAISED, line,
           (place + ("" if summary == "AssertionError" else summary)).strip())


class Solution:
    """Finds the names that the tests use but do not define."""

    def __init__(self, link: Guard, source: Source) -> None:
        self.link = link
        self.source = source
        self.module = link.ask("load")
        self.functions: dict[str, Any] = {}
        self.values_read: set[str] = set()

    def is_module(self, name: str) -> bool:
        """The solution could define "math" as anything, so a module is always imported here."""
        standard = getattr(sys, "stdlib_module_names", COMMON_MODULES)
        return (name in standard or name in MODULE_ALIASES) and name in self.source.attributes

    def get(self, name: str) -> Any:
        # "from solution import *" must not replace what the tests have imported, so it brings in
        # nothing. Each name is found when it is used.
        if name == "__all__":
            return []
        if name in self.functions:
            return self.functions[name]
        value = getattr(self.module, name)
        if isinstance(value, Handle) and callable(value):
            self.functions[name] = value
            if name[0].isupper():
                self.link.classes.add(id(value))
        elif not name.startswith("__"):
            self.values_read.add(name)
        return value

    def import_module(self, name: str) -> Any:
        """In `datetime.now()`, the name stands for the module's class of the same name."""
        module = importlib.import_module(MODULE_ALIASES.get(name, name))
        is_meant = hasattr(module, self.source.attributes[name])
        return module if is_meant else getattr(module, name, module)

    def scope(self) -> dict[str, Any]:
        """Python's own names come first, so that the solution cannot replace len or abs."""
        solution = self

        class Builtins(dict):  # type: ignore[type-arg]
            def __missing__(self, name: str) -> Any:
                if solution.is_module(name):
                    return solution.import_module(name)
                try:
                    return solution.get(name)
                except AttributeError:
                    raise KeyError(name) from None

        return Builtins(vars(builtins))

    def as_module(self) -> types.ModuleType:
        solution = self

        class Module(types.ModuleType):
            def __getattr__(self, name: str) -> Any:
                return solution.get(name)

            def __setattr__(self, name: str, value: Any) -> None:
                solution.functions.pop(name, None)
                setattr(solution.module, name, value)

            def __delattr__(self, name: str) -> None:
                solution.functions.pop(name, None)
                delattr(solution.module, name)

        return Module("solution")


def refuse_patches(tree: ast.Module) -> None:
    """A patch of another module would change only this process, and so fail a right solution."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant):
            target = node.args[0].value
            if (getattr(node.func, "attr", getattr(node.func, "id", "")) == "patch"
                    and isinstance(target, str) and target.replace(".", "_").isidentifier()
                    and target not in SHARED_PATCHES and target.rpartition(".")[0] != "solution"):
                finish(BROKEN, node.lineno, f"line {node.lineno}: a patch of {target} cannot "
                       "reach the solution, which is in another process.")


def checks_at_top_level(tree: ast.Module) -> bool:
    others = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    return any(isinstance(part, (ast.Assert, ast.Call, ast.Raise))
               for node in tree.body if not isinstance(node, others) for part in ast.walk(node))


def run(link: Guard, source: Source) -> None:
    module = types.ModuleType("__main__")
    discovery = Discovery(module, source)
    code = discovery.recording_code()
    solution = Solution(link, source)
    vars(module).update(__file__=PATH, __builtins__=solution.scope())
    sys.modules.update(sandgate_runner=sys.modules["__main__"], __main__=module,
                       solution=solution.as_module())
    if b"unittest" in source.text:
        discovery.watch_unittest(fail)
    if b"pytest.main" in source.text:
        setattr(importlib.import_module("pytest"), "main", lambda *_: 0)
    try:
        exec(code, vars(module))
    except SystemExit as ending:
        if "_solution_traceback" in vars(ending):
            raise
        if ending.code:
            raise AssertionError(f"The tests exited with {ending.code}").with_traceback(
                ending.__traceback__) from None
    discovery.run_rest()
    if link.is_used:
        return
    has_checked = discovery.called or discovery.started or checks_at_top_level(source.tree)
    if not (has_checked and (solution.values_read or b"callable(" in source.text)):
        finish(BROKEN, 0, "they never use the solution. Do they define a check and not call it?")


def main() -> NoReturn:
    with open(PATH, "rb") as file:
        text = file.read()
    try:
        source = Source(text, PATH)
    except (SyntaxError, ValueError) as error:
        finish(BROKEN, getattr(error, "lineno", 0) or 0, f"{error}.")
    if b"mock" in text:
        refuse_patches(source.tree)
    # From here on, the solution could be the cause of a crash. This report makes one its failure.
    report(0, "The tests' own process ended before they did.")

    input_fd, output_fd = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        run(Guard(input_fd, output_fd, fail), source)
    except BaseException as error:
        fail(error)
    finish(PASSED)
