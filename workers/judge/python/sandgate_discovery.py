"""Runs the tests that a file defines and leaves for unittest or pytest to find.

Neither framework's own runner decides anything here. The first failure ends the whole run.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import io
import itertools
import sys
import types
from typing import Any, Callable, Iterator, NoReturn

from sandgate_guard import Unsupported

RECORDER_NAME = "__sandgate_ran__"


class Source:
    """The tests' code. Most tests never need its tree, which takes longer to make than they run."""

    def __init__(self, text: bytes, path: str) -> None:
        self.text, self.path = text, path
        self.code = self.compile(text)

    def compile(self, source: Any) -> types.CodeType:
        code: types.CodeType = compile(source, self.path, "exec", dont_inherit=True, optimize=0)
        return code

    def parse(self) -> ast.Module:
        return ast.parse(self.text, self.path)

    @functools.cached_property
    def tree(self) -> ast.Module:
        return self.parse()

    @functools.cached_property
    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    @functools.cached_property
    def attributes(self) -> dict[str, str]:
        """Maps each name that is followed by a dot to one of the attributes after it."""
        return {node.value.id: node.attr for node in ast.walk(self.tree)
                if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)}


class Discovery:
    def __init__(self, module: types.ModuleType, source: Source) -> None:
        self.names = vars(module)
        self.source = source
        self.called: set[str] = set()
        self.started: set[type] = set()
        self.names[RECORDER_NAME] = self.called.add

    def recording_code(self) -> types.CodeType:
        """Returns the tests' code, changed so that each test function reports when it is called."""
        if not any(map(is_test, self.source.code.co_names)):
            return self.source.code
        tree = self.source.parse()
        for node in tree.body:
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and is_test(node.name):
                [report] = ast.parse(f"{RECORDER_NAME}({node.name!r})").body
                for part in ast.walk(report):
                    ast.copy_location(part, node.body[0])
                node.body.insert(0, report)
        return self.source.compile(tree)

    def watch_unittest(self, fail: Callable[[BaseException], NoReturn]) -> None:
        """Makes the first failure of a unittest end the run, however the tests start it."""
        import unittest

        def on_failure(result: Any, test: Any, *rest: Any) -> None:
            if rest[-1] is not None:
                fail(rest[-1][1])

        real_start, real_assert = unittest.TestResult.startTest, unittest.TestCase.assertSetEqual

        def on_start(result: Any, test: Any) -> None:
            self.started.add(type(test))
            real_start(result, test)

        for kind in (unittest.TestResult, unittest.TextTestResult):
            for name in ("addError", "addFailure", "addSubTest"):
                setattr(kind, name, on_failure)
        setattr(unittest.TestResult, "startTest", on_start)
        # The real one would ask the solution's object for the difference.
        setattr(unittest.TestCase, "assertSetEqual", lambda test, set1, set2, msg=None: (
            test.assertTrue(set1 == set2, msg) if {type(set1), type(set2)} - {set, frozenset}
            else real_assert(test, set1, set2, msg)))

    def run_rest(self) -> None:
        unittest: Any = sys.modules.get("unittest")
        own = [(name, value) for name, value in self.names.items()
               if isinstance(value, (type, types.FunctionType)) and value.__module__ == "__main__"]
        functions = [value for name, value in own if is_test(name) and name not in self.called
                     and not isinstance(value, type) and fixture_marker(value) is None]
        if functions:
            call_hook(self.names.get("setup_module"), sys.modules["__main__"])
        for function in functions:
            self.run_function(function, self.names, "function")
        for name, kind in own:
            if not isinstance(kind, type) or kind in self.started:
                continue
            if unittest is not None and issubclass(kind, unittest.TestCase):
                unittest.defaultTestLoader.loadTestsFromTestCase(kind).run(unittest.TestResult())
            elif name.startswith("Test") and getattr(kind, "__init__") is object.__init__:
                self.run_class(kind)

    def run_class(self, kind: type) -> None:
        call_hook(getattr(kind, "setup_class", None), kind)
        names = {name: None for base in reversed(kind.__mro__) for name in vars(base)}
        for name in filter(is_test, names):
            instance = kind()
            members = {name: getattr(instance, name) for name in names if name[:2] != "__"}
            if callable(members[name]):
                self.run_function(members[name], {**self.names, **members}, "method")
        call_hook(getattr(kind, "teardown_class", None), kind)

    def run_function(self, function: Any, scope: dict[str, Any], level: str) -> None:
        """Calls a test once for each combination of its pytest parameters."""
        marks = [*getattr(function, "pytestmark", []),
                 *getattr(getattr(function, "__self__", None), "pytestmark", [])]
        if any(mark.name in ("skip", "xfail") or (mark.name == "skipif" and mark.args[0] is True)
               for mark in marks):
            return
        tables = [parameter_rows(*mark.args[:2]) for mark in marks if mark.name == "parametrize"]
        for rows in itertools.product(*tables):
            values = dict(itertools.chain(*rows))
            needed = parameter_names(function)
            if set(needed) - {*values, *scope, "capsys"} and function.__name__ in self.source.names:
                return  # It is a helper of the other tests.
            with contextlib.ExitStack() as stack:
                for name, value in scope.items():
                    if getattr(fixture_marker(value), "autouse", False):
                        resolve(name, values, scope, stack)
                call_hook(scope.get(f"setup_{level}"), function)
                self.called.add(function.__name__)
                outcome = function(**{name: resolve(name, values, scope, stack) for name in needed})
                if isinstance(outcome, types.CoroutineType):
                    __import__("asyncio").run(outcome)
                call_hook(scope.get(f"teardown_{level}"), function)


def is_test(name: str) -> bool:
    return name.startswith("test")


def parameter_names(function: Any) -> list[str]:
    """Leaves out those with a default, and those that a `patch` decorator fills."""
    import inspect

    mock: Any = sys.modules.get("unittest.mock")
    filled = sum(patch.new is mock.DEFAULT for patch in getattr(function, "patchings", []))
    return [name for name, parameter in inspect.signature(function).parameters.items()
            if parameter.default is parameter.empty
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)][filled:]


def parameter_rows(names: Any, rows: Any) -> list[list[tuple[str, Any]]]:
    names = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    return [list(zip(names, row.values if type(row).__name__ == "ParameterSet"
                     else row if len(names) > 1 else [row])) for row in rows]


def call_hook(hook: Any, subject: Any) -> None:
    if hook is not None:
        hook(*[subject] * len(parameter_names(hook)))


def fixture_marker(value: Any) -> Any:
    """The attribute's name depends on pytest's version."""
    return getattr(value, "_pytestfixturefunction", None) or getattr(
        value, "_fixture_function_marker", None)


@contextlib.contextmanager
def capsys() -> Iterator[Any]:
    def readouterr() -> Any:
        text = buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
        return __import__("collections").namedtuple("Captured", "out err")(text, "")

    with contextlib.redirect_stdout(io.StringIO()) as buffer:
        yield types.SimpleNamespace(readouterr=readouterr)


def resolve(name: str, values: dict[str, Any], scope: dict[str, Any],
            stack: contextlib.ExitStack) -> Any:
    """Returns a parameter's value, or makes its fixture. Each test gets fixtures of its own."""
    import inspect

    if name in values:
        return values[name]
    marker = fixture_marker(scope.get(name))
    if marker is None and name == "capsys":
        return values.setdefault(name, stack.enter_context(capsys()))
    if marker is None or marker.params is not None:
        raise Unsupported(f"hidden tests have no plain fixture named '{name}'")
    function = inspect.unwrap(scope[name])
    owner = getattr(scope[name], "__self__", None) or getattr(scope[name], "_instance", None)
    if owner is not None and not inspect.ismethod(function):
        function = types.MethodType(function, owner)
    made = function(**{key: resolve(key, values, scope, stack)
                       for key in parameter_names(function)})
    if inspect.isgeneratorfunction(function):
        generator, made = made, next(made)
        stack.callback(lambda: next(generator, None))
    return values.setdefault(name, made)
