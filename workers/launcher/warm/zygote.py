"""What a warm Python does before it is forked, and how each fork ends.

It imports a few modules that programs often want, and then hides them, so that a job starts with
the sys.modules of a new interpreter and gets each one only by importing it.
"""

import sys

__name__ = "sandgate_zygote"
# What a new interpreter has loaded, with whatever the host's .pth files and sitecustomize import.
NATIVE = set(sys.modules)

import builtins  # noqa: E402
import os  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

PRELOADED = "typing collections re math itertools functools heapq bisect string copy".split()
DEPART_AT_ONCE, DEPART_IN_FULL, DEPART_INTERRUPTED = range(3)

hidden: "dict[str, ModuleType]" = {}
needs: "dict[str, set[str]]" = {}
first_path = list(sys.path)


def preload() -> None:
    """Import the modules, and note what each brings with it."""
    real_import = builtins.__import__

    def noting_import(name: str, scope: "Any" = None, *rest: "Any", **named: "Any") -> "ModuleType":
        before = set(sys.modules)
        scope = named.pop("globals", scope)
        module = real_import(name, scope, *rest, **named)
        if scope and "__name__" in scope:
            needs.setdefault(scope["__name__"], set()).update({name}, set(sys.modules) - before)
        return module

    setattr(builtins, "__import__", noting_import)
    for name in PRELOADED:
        real_import(name)
    setattr(builtins, "__import__", real_import)


def hide() -> None:
    for name in set(sys.modules) - NATIVE:
        hidden[name] = sys.modules.pop(name)
    for name, module in hidden.items():
        parent, _, child = name.rpartition(".")
        if parent:
            needs.setdefault(parent, set())
            needs.setdefault(name, set()).add(parent)
            # Some, such as typing.io, are put there by their parent and not by an import.
            if getattr(module, "__spec__", None) is None:
                needs[parent].add(name)
            else:
                vars(hidden.get(parent) or sys.modules[parent]).pop(child, None)


def reveal(name: str) -> None:
    module = hidden.pop(name, None)
    if module is None:
        return
    sys.modules[name] = module
    for needed in needs.get(name, ()):
        reveal(needed)
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


class Finder:
    """Answers an import with a hidden module, unless the job's own files could have answered it."""

    @classmethod
    def find_spec(cls, name: str, *_: "Any") -> "ModuleSpec | None":
        if name not in hidden:
            return None
        if sys.path != first_path or any(entry.partition(".")[0] in hidden
                                         for entry in os.listdir(first_path[0])):
            hidden.clear()
            return None
        return spec_type(name, cls)  # type: ignore[arg-type]

    @staticmethod
    def create_module(_: "ModuleSpec") -> None:
        return None

    @staticmethod
    def exec_module(placeholder: "ModuleType") -> None:
        reveal(placeholder.__name__)


def stop_threads() -> None:
    """Pools such as OpenBLAS's stop for the C library's fork, which sandboxes are not made with."""
    if len(os.listdir("/proc/self/task")) == 1:
        return
    child = os.fork()
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)
    if len(os.listdir("/proc/self/task")) > 1:
        raise RuntimeError("a module has left a thread running")


def preload_chosen(names: "list[str]") -> None:
    """Import the operator's modules. They stay in view, since not every package can be hidden."""
    for name in names:
        try:
            __import__(name)
        except ImportError:
            pass  # A job that wants it hears why.
    if "numpy.random" in sys.modules:
        os.register_at_fork(after_in_child=sys.modules["numpy.random"].seed)


def reopen_stdin() -> None:
    """Make sys.stdin again for a pipe, since the first one remembers that it could seek."""
    old: "Any" = sys.stdin
    new: "Any" = open(0, encoding=old.encoding, errors=old.errors, newline="\n", closefd=False)
    new.reconfigure(write_through=old.write_through)
    new.buffer.raw.name = old.name
    setattr(sys, "__stdin__", new)
    sys.stdin = new
    gc.freeze()


def add_argument(argument: str) -> None:
    sys.argv.append(argument)
    getattr(sys, "orig_argv", []).append(argument)


def finish() -> int:
    """Do what can be seen of a normal exit. Where more could be seen, ask for a normal one."""
    if getattr(sys, "last_type", None) is KeyboardInterrupt:
        return DEPART_INTERRUPTED
    if ("threading" in sys.modules or _thread._count() or sys.stdout is not sys.__stdout__
            or sys.stderr is not sys.__stderr__):
        return DEPART_IN_FULL

    atexit.unregister(gc.unfreeze)
    atexit._run_exitfuncs()
    atexit.register(gc.unfreeze)
    # Everything from before the fork is frozen, so these are the job's own.
    if any(hasattr(kind, "__del__") for kind in set(map(type, gc.get_objects()))):
        return DEPART_IN_FULL
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (OSError, ValueError):
        return DEPART_IN_FULL
    return DEPART_AT_ONCE


preload()
import _thread  # noqa: E402
import atexit  # noqa: E402
import gc  # noqa: E402

spec_type: "type[ModuleSpec]" = type(getattr(sys, "__spec__"))
hide()
sys.meta_path.insert(0, Finder)
preload_chosen(os.environ.pop("SANDGATE_PRELOAD").split())
stop_threads()
gc.collect()
gc.freeze()
# A normal exit must be able to collect what is frozen, such as the names of __main__.
atexit.register(gc.unfreeze)
