"""Loads a few small modules that programs often want, and hides them.

A job thus starts with the sys.modules of a new interpreter, and gets each module only by importing
it. That import is then almost free.
"""

import _thread
import builtins
import sys

from warm_files import is_shadowed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

NAMES = "typing collections re math itertools functools heapq bisect string copy random".split()
# What a new interpreter has loaded, with whatever the .pth files and sitecustomize import.
NATIVE = set(sys.modules)
FIRST_PATH = list(sys.path)
SPEC_TYPE: "Any" = type(getattr(sys, "__spec__"))

hidden: "dict[str, ModuleType]" = {}
# The modules that the import of each one would have loaded.
needs: "dict[str, set[str]]" = {}
# What is left to do for a module when it is revealed.
on_reveal: "dict[str, Callable[[], None]]" = {}
# Every name that has been imported, or that an import has failed to find.
searched = {"sitecustomize", "usercustomize"}


def load() -> None:
    real_import = builtins.__import__

    def noting_import(name: str, scope: "Any" = None, *rest: "Any", **named: "Any") -> "ModuleType":
        before = set(sys.modules)
        scope = named.pop("globals", scope)
        module = real_import(name, scope, *rest, **named)
        if scope and "__name__" in scope:
            needs.setdefault(scope["__name__"], set()).update({name}, set(sys.modules) - before)
        return module

    setattr(builtins, "__import__", noting_import)
    for name in NAMES:
        real_import(name)
    setattr(builtins, "__import__", real_import)
    hide(set(sys.modules) - NATIVE)
    sys.meta_path.insert(0, Finder)


def hide(names: "set[str]") -> None:
    for name in names:
        hidden[name] = sys.modules.pop(name)
    for name, module in hidden.items():
        parent, _, child = name.rpartition(".")
        if parent:
            needs.setdefault(parent, set())
            needs.setdefault(name, set()).add(parent)
            # Some, such as typing.io, are put there by their parent and not by an import.
            if getattr(getattr(module, "__spec__", None), "name", None) != name:
                needs[parent].add(name)
            else:
                vars(hidden.get(parent) or sys.modules[parent]).pop(child, None)


def reveal(name: str) -> None:
    module = hidden.pop(name, None)
    if module is None:
        return
    sys.modules[name] = module
    if name in on_reveal:
        on_reveal[name]()
    for needed in needs.get(name, ()):
        reveal(needed)
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def can_reveal() -> bool:
    """Whether a real import would load the same modules, and no other thread can be importing."""
    return (sys.path == FIRST_PATH and not _thread._count()
            and sys.modules.keys().isdisjoint(hidden) and not is_shadowed(hidden))


class Finder:
    """Answers an import with a hidden module. If that is ever unsafe, it drops them all."""

    @classmethod
    def find_spec(cls, name: str, *_: "Any") -> "ModuleSpec | None":
        if name not in hidden:
            searched.add(name)
            return None
        # A caller such as importlib.util.find_spec wants to know where the module really is.
        if sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
            return None
        if not can_reveal():
            hidden.clear()
            return None
        return SPEC_TYPE(name, cls)  # type: ignore[no-any-return]

    @staticmethod
    def create_module(_: "ModuleSpec") -> None:
        return None

    @staticmethod
    def exec_module(placeholder: "ModuleType") -> None:
        reveal(placeholder.__name__)
