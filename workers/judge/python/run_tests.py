"""Runs in the sandbox of the hidden tests. It runs tests.py, with the solution's names in scope.

The link to the solution is descriptors 0 and 1. The verdict is this program's exit code, and the
file "report" has the number of the line that failed, and then a message.
"""
from __future__ import annotations

import ast
import builtins
import importlib
import itertools
import os
import sys
import types
from typing import Any, Callable, NoReturn

sys.dont_write_bytecode = True
from sandgate_guard import Guard, Unsupported  # noqa: E402
from sandgate_link import Handle  # noqa: E402

# workers/judge/protocol.c has the same numbers.
PASSED, WRONG, RAISED, BROKEN = range(42, 46)
PATH = os.path.join(os.path.dirname(__file__), "tests.py")
REPORT_PATH = os.path.abspath("report")
MODULE_ALIASES = {"np": "numpy", "pd": "pandas"}
COMMON_MODULES = "math cmath sys re random string collections itertools datetime copy".split()


def finish(code: int, line: int = 0, message: str = "") -> NoReturn:
    with open(REPORT_PATH, "w", encoding="utf-8", errors="replace") as report:
        report.write(f"{line}\n{message}")
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None and not stream.closed:
            stream.flush()
    os._exit(code)


def fail(error: BaseException) -> NoReturn:
    import traceback
    frames = [frame for frame in (*traceback.extract_stack(),
                                  *traceback.extract_tb(error.__traceback__))
              if frame.filename == PATH]
    line = (frames[-1].lineno or 0) if frames else 0
    remote = vars(error).get("_solution_traceback")
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    stack = "".join(traceback.StackSummary.from_list(frames).format())
    print(f"Traceback (most recent call last):\n{stack}{remote or ''}{summary}",
          file=sys.__stderr__)

    is_missing_module = isinstance(error, ImportError) and error.name != "solution"
    if remote is None and (is_missing_module or isinstance(error, Unsupported)):
        finish(BROKEN, line, f"line {line}: {error}")
    place = f"Line {line} of the tests failed: {frames[-1].line}\n" if frames else ""
    is_wrong = remote is None and (isinstance(error, AssertionError)
                                   or type(error).__module__ in ("_pytest.outcomes", "builtins")
                                   and type(error).__name__ == "Failed")
    finish(WRONG if is_wrong else RAISED, line,
           (place + ("" if summary == "AssertionError" else summary)).strip())


class Solution:
    """Finds the names that the tests use but do not define."""

    def __init__(self, link: Guard, tree: ast.AST) -> None:
        self.module = link.ask("load")
        self.is_used = False
        self.functions: dict[str, Any] = {}
        # The solution could define "math" as anything, so a module is always imported here.
        standard = getattr(sys, "stdlib_module_names", COMMON_MODULES)
        self.modules = {node.value.id for node in ast.walk(tree)
                        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
                        and (node.value.id in standard or node.value.id in MODULE_ALIASES)}

    def get(self, name: str) -> Any:
        if name in self.functions:
            return self.functions[name]
        if name == "__all__":
            return [key for key in self.module.__dict__ if type(key) is str and key[:1] != "_"
                    and not hasattr(builtins, key) and key not in self.modules]
        self.is_used |= not name.startswith("__")
        value = getattr(self.module, name)
        if isinstance(value, Handle) and callable(value):
            self.functions[name] = value
        return value

    def scope(self) -> dict[str, Any]:
        """Python's own names come first, so that the solution cannot replace len or abs."""
        solution = self

        class Builtins(dict):  # type: ignore[type-arg]
            def __missing__(self, name: str) -> Any:
                if name in solution.modules:
                    return importlib.import_module(MODULE_ALIASES.get(name, name))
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


def watch_unittest(started: set[type]) -> None:
    """Makes the first failure of a unittest end the run, however the tests start it."""
    import unittest

    def on_failure(result: Any, test: Any, *rest: Any) -> None:
        if rest[-1] is not None:
            fail(rest[-1][1])

    real_start = unittest.TestResult.startTest

    def on_start(result: Any, test: Any) -> None:
        started.add(type(test))
        real_start(result, test)

    for kind in (unittest.TestResult, unittest.TextTestResult):
        for name in ("addError", "addFailure", "addSubTest"):
            setattr(kind, name, on_failure)
    setattr(unittest.TestResult, "startTest", on_start)


def run_function(function: Callable[..., Any]) -> None:
    """Calls a test function once for each combination of its pytest parameters."""
    import inspect
    tables = []
    for mark in getattr(function, "pytestmark", []):
        if mark.name in ("skip", "xfail"):
            return
        if mark.name == "parametrize":
            names = mark.args[0].replace(",", " ").split() if isinstance(mark.args[0], str) else [
                *mark.args[0]]
            tables.append([list(zip(names, row.values if type(row).__name__ == "ParameterSet"
                                    else row if len(names) > 1 else [row]))
                           for row in mark.args[1]])
    for rows in itertools.product(*tables):
        keywords = dict(itertools.chain(*rows))
        try:
            inspect.signature(function).bind(**keywords)
        except TypeError:
            raise Unsupported(f"{function.__name__} needs a fixture or an argument") from None
        outcome = function(**keywords)
        if inspect.iscoroutine(outcome):
            importlib.import_module("asyncio").run(outcome)


def run_uncalled(module: types.ModuleType, tree: ast.Module, started: set[type]) -> None:
    """Runs the tests that the file defines and leaves for a framework to find."""
    mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    unittest: Any = sys.modules.get("unittest")
    for node in tree.body:
        name = getattr(node, "name", "")
        value = vars(module).get(name)
        if isinstance(value, type) and unittest and issubclass(value, unittest.TestCase):
            if value not in started:
                unittest.defaultTestLoader.loadTestsFromTestCase(value).run(unittest.TestResult())
        elif name in mentioned or not callable(value):
            continue
        elif isinstance(value, type) and name.startswith("Test"):
            for method in [key for key in vars(value) if key.startswith("test")]:
                instance = value()
                getattr(instance, "setup_method", lambda: None)()
                run_function(getattr(instance, method))
        elif name.startswith("test"):
            run_function(value)


def run(link: Guard, source: bytes, tree: ast.Module, code: types.CodeType) -> None:
    solution = Solution(link, tree)
    started: set[type] = set()
    module = types.ModuleType("__main__")
    vars(module).update(__file__=PATH, __builtins__=solution.scope())
    sys.modules.update(sandgate_runner=sys.modules["__main__"], __main__=module,
                       solution=solution.as_module())
    if b"unittest" in source:
        watch_unittest(started)
    try:
        exec(code, vars(module))
    except SystemExit as ending:
        if "_solution_traceback" in vars(ending):
            raise
        if ending.code:
            raise AssertionError(f"The tests exited with {ending.code}").with_traceback(
                ending.__traceback__) from None
    run_uncalled(module, tree, started)
    if not solution.is_used:
        finish(BROKEN, 0, "they never use the solution. Do they define a check and not call it?")


def main() -> NoReturn:
    with open(PATH, "rb") as file:
        source = file.read()
    try:
        tree = ast.parse(source, PATH)
        code = compile(tree, PATH, "exec", dont_inherit=True, optimize=0)
    except (SyntaxError, ValueError) as error:
        finish(BROKEN, getattr(error, "lineno", 0) or 0, str(error))

    input_fd, output_fd = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        run(Guard(input_fd, output_fd, fail), source, tree, code)
    except BaseException as error:
        fail(error)
    finish(PASSED)


main()
