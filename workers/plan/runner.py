"""Runs inline Python inside its sandbox: python3 -I -S -c THIS MODE CODE_FILE

The table of names is a convenience that gives clear errors. It is not a boundary: Python has ways
round it. The kernel keeps the code from starting processes, making sockets and writing elsewhere.
"""

import ast
import builtins
import json
import os
import sys
import types
from typing import Any, NoReturn

EXPRESSION_NAMES = ("abs all any bool dict enumerate float int isinstance len list max min range "
                    "round set sorted str sum tuple zip").split()
INLINE_NAMES = ("filter map reversed print Exception ValueError TypeError KeyError "
                "IndexError").split()
JSON_NAMES = ("loads", "dumps", "JSONDecodeError")

HOME = "/sandbox"
NOTE_FD = 3
SOURCE_NAME = "<inline>"
# No source text can spell a name that starts with this.
HIDDEN = "?"


def lookup(name: str) -> ast.Name:
    return ast.Name(HIDDEN + name, ast.Load())


def binding(target: str, name: str) -> ast.stmt:
    return ast.Assign([ast.Name(target, ast.Store())], lookup(name), lineno=0)


class ImportRewriter(ast.NodeTransformer):
    """Turns each import into the lookup of a hidden name, so that it fails as a name does."""

    @staticmethod
    def placed(statements: list[ast.stmt], original: ast.AST) -> list[ast.stmt]:
        for statement in statements:
            for node in ast.walk(statement):
                ast.copy_location(node, original)
        return statements

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        return self.placed([binding(item.asname or item.name, item.name) for item in node.names],
                           node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module = "." * node.level + (node.module or "")
        if module != "json":
            return self.placed([ast.Expr(lookup(module))], node)
        items = map(ast.alias, JSON_NAMES) if node.names[0].name == "*" else node.names
        return self.placed(
            [binding(item.asname or item.name, f"json.{item.name}") for item in items], node)

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.stmt]:
        return self.placed([ast.Expr(lookup("class"))], node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("__import__"), [ast.Constant(str(module)), *_]):
                return ast.copy_location(lookup(module), node)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.copy_location(lookup(node.id), node) if node.id == "__builtins__" else node


def path_inside_home(path: str) -> str:
    real = os.path.realpath(path)
    if os.path.commonpath([real, HOME]) != HOME:
        raise ValueError(f"{path!r} is outside {HOME}")
    return real


def read_file(path: str) -> str:
    with open(path_inside_home(path), encoding="utf-8", newline="") as file:
        return file.read()


def write_file(path: str, content: str) -> None:
    real, data = path_inside_home(path), str.encode(content)
    os.makedirs(os.path.dirname(real), exist_ok=True)
    with open(real, "wb") as file:
        file.write(data)


def input_read() -> Any:
    data = sys.stdin.buffer.read()
    try:
        return json.loads(data) if data.strip() else None
    except ValueError as failure:
        sys.exit(f"Standard input must be JSON, for input_data: {failure}")


def names_for(mode: str) -> dict[str, Any]:
    names = {name: getattr(builtins, name) for name in EXPRESSION_NAMES}
    names["input_data"] = input_read()
    if mode == "exec":
        members = {name: getattr(json, name) for name in JSON_NAMES}
        names |= {name: getattr(builtins, name) for name in INLINE_NAMES}
        names |= {f"{HIDDEN}json.{name}": member for name, member in members.items()}
        names["json"] = names[HIDDEN + "json"] = types.SimpleNamespace(**members)
        names |= {"read_file": read_file, "write_file": write_file}
    return names


def refuse(name: str, line: int) -> NoReturn:
    os.write(NOTE_FD, f"{line} {name.removeprefix(HIDDEN)[:200]}".encode(errors="replace"))
    sys.exit(1)


def parse(source: str, mode: str) -> Any:
    if mode == "exec":
        return ast.parse(source, SOURCE_NAME)

    tree = ast.parse(source.lstrip(" \t"), SOURCE_NAME)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            refuse(node.names[0].name, node.lineno)
        if isinstance(node, ast.ImportFrom):
            refuse("." * node.level + (node.module or ""), node.lineno)
    return ast.parse(source.lstrip(" \t"), SOURCE_NAME, "eval")


def fail(failure: Exception) -> NoReturn:
    import traceback  # Only here, because it is slow to load.

    frames = [frame for frame in traceback.extract_tb(failure.__traceback__)
              if frame.filename == SOURCE_NAME]
    if type(failure) is NameError and failure.name and frames:
        refuse(failure.name, frames[-1].lineno or 0)
    lines = traceback.format_list(frames) + traceback.format_exception_only(type(failure), failure)
    sys.exit("".join(lines).rstrip())


def as_list(value: Any) -> list[Any]:
    """Sets, ranges and the like become lists. Sets are sorted, so that runs agree."""
    if not hasattr(value, "__iter__") or isinstance(value, bytes):
        raise TypeError(f"a {type(value).__name__} cannot be printed as JSON")
    if not isinstance(value, set):
        return list(value)
    try:
        return sorted(value)
    except TypeError:
        return sorted(value, key=repr)


def main(mode: str, path: str) -> None:
    source = read_file(path)
    os.remove(path)
    scope: dict[str, Any] = {"__builtins__": names_for(mode)}
    try:
        value = eval(compile(ImportRewriter().visit(parse(source, mode)), SOURCE_NAME, mode), scope)
        if mode == "eval" or "result" in scope:
            print(json.dumps(value if mode == "eval" else scope["result"], ensure_ascii=False,
                             allow_nan=False, default=as_list))
    except Exception as failure:
        fail(failure)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
