"""What a Python does before its snapshot is taken, and how each restored copy starts and ends.

It imports a few modules that programs often want, and then hides them, so that a job starts with
the sys.modules of a new interpreter and gets each one only by importing it. It then carries out the
imports that its jobs begin with. Those stay in view, since a job does nothing before them.

capture.c calls load_preloads, load_imports and seal. In each job it calls resume, add_argument and
finish. An exception's message tells the operator why jobs start cold.
"""

import sys

__name__ = "sandgate_warm_up"
# What a new interpreter has loaded, with whatever the .pth files and sitecustomize import.
NATIVE = set(sys.modules)

import builtins  # noqa: E402
import os  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HIDDEN = "typing collections re math itertools functools heapq bisect string copy random".split()
# These draw random bytes when they are imported, and `reseed` replaces what they have drawn.
RESEEDED = ("numpy.random", "multiprocessing.process")
DEPART_AT_ONCE, DEPART_IN_FULL, DEPART_INTERRUPTED = range(3)

hidden: "dict[str, ModuleType]" = {}
needs: "dict[str, set[str]]" = {}
first_path = list(sys.path)
# A job's files can be only in these folders.
job_folders = {os.getcwd(), first_path[0], "/tmp"}
# The folders of the search path that a job's files can be in, each with the names that it has now.
listings: "dict[str, set[str]]" = {}
searched = {"sitecustomize", "usercustomize"}
# The generators that the system has seeded, each with its state just after that.
generators: "dict[Any, Any]" = {}
has_finalizers = False
is_restored = False


def is_in_job_folder(path: str) -> bool:
    return any((path + "/").startswith(folder.rstrip("/") + "/") for folder in job_folders)


def listing(folder: str) -> "set[str]":
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def is_shadowed(names: "Any") -> bool:
    """Whether a file that the job has brought or made could be imported under one of the names."""
    return any(entry.partition(".")[0] in names
               for folder, known in listings.items() for entry in listing(folder) - known)


def load_hidden() -> None:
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
    for name in HIDDEN:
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
    if name == "random" and is_restored:
        random.seed()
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
            searched.add(name)
            return None
        if sys.path != first_path or is_shadowed(hidden):
            hidden.clear()
            return None
        return spec_type(name, cls)  # type: ignore[arg-type]

    @staticmethod
    def create_module(_: "ModuleSpec") -> None:
        return None

    @staticmethod
    def exec_module(placeholder: "ModuleType") -> None:
        reveal(placeholder.__name__)


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def check_startup(opened: "list[Any]") -> None:
    """Check what ran before this file did, which is the .pth files and sitecustomize."""
    paths = {getattr(sys.modules.get("sitecustomize"), "__file__", None)}
    for path, *rest in list(opened):
        if not isinstance(path, str) or "__pycache__" in path or not os.path.isfile(path):
            continue
        if rest and rest[1] & os.O_CREAT:
            raise RuntimeError("a .pth file or sitecustomize writes a file")
        if path.endswith(".pth"):
            paths.add(path)
    for path in filter(None, paths if "random" in NATIVE else ()):
        with open(path, "rb") as file:
            if b"seed(" in file.read():
                raise RuntimeError("a .pth file or sitecustomize seeds a random generator")


def load_preloads(order: str, opened: "list[Any]") -> None:
    """Import the modules that the language names. A job that needs a missing one hears why."""
    check_startup(opened)
    for name in order.partition(";")[0].split():
        try:
            __import__(name)
        except ImportError:
            pass
    flush()


def importing_module() -> str:
    frame: "Any" = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame and frame.f_globals.get("__name__"))


class Randomness:
    """Notices if a module keeps a random value, which would then be the same in every job."""

    def __enter__(self) -> None:
        urandom, seed = self.real = os.urandom, random.Random.seed
        self.drawers: "set[str]" = set()
        generators[random._inst] = random.getstate()

        def noting_urandom(size: int) -> bytes:
            self.drawers.add(importing_module())
            return urandom(size)

        def noting_seed(generator: "Any", a: "Any" = None, version: int = 2) -> None:
            seed(generator, a, version)
            generators.pop(generator, None)
            if a is None:
                generators[generator] = generator.getstate()

        self.install(noting_urandom, noting_seed)

    def __exit__(self, *_: "Any") -> None:
        self.install(*self.real)
        drawers = sorted(name for name in self.drawers if not name.startswith(RESEEDED))
        if drawers:
            raise RuntimeError(f"{drawers[0]} draws random bytes when it is imported")
        if any(generator.getstate() != state for generator, state in generators.items()):
            raise RuntimeError("a module seeds or uses a random generator when it is imported")
        if numpy_has_drawn():
            raise RuntimeError("a module draws from NumPy's generator when it is imported")

    @staticmethod
    def install(urandom: "Any", seed: "Any") -> None:
        os.urandom = vars(random)["_urandom"] = urandom
        setattr(random.Random, "seed", seed)


def numpy_generator() -> "Any":
    """Return NumPy's global generator, unless it is absent or has been given a seed."""
    module = sys.modules.get("numpy.random.mtrand")
    bits = module and module._rand._bit_generator
    return bits if bits and bits._seed_seq is not None else None


def numpy_has_drawn() -> bool:
    bits = numpy_generator()
    return bool(bits) and bits.state["state"]["pos"] != type(bits)(0).state["state"]["pos"]


def scratch_use() -> "tuple[int, int]":
    facts = os.statvfs("/dev/shm")
    return facts.f_bfree, facts.f_ffree


def load_imports(order: str) -> bool:
    """Carry out each "import NAME", and each "from NAME import CHILD", given as NAME:CHILD."""
    before = scratch_use()
    try:
        with Randomness():
            for name, _, child in (word.partition(":") for word in order.split(";")[1].split()):
                __import__(name, fromlist=[child] if child else [])
    except ImportError:
        return False
    if scratch_use() != before:
        raise RuntimeError("a module writes a file when it is imported")
    flush()
    return True


def dependencies(opened: "list[Any]") -> "set[str]":
    """Return the paths that have been read, and that could be different in a later sandbox."""
    modules = [*sys.modules.values(), *hidden.values()]
    names = [getattr(module, "__dict__", {}).get("__file__") for module in modules]
    names += [arguments[0] for arguments in opened]
    paths = {os.path.abspath(os.fsdecode(name)) for name in names
             if isinstance(name, (str, bytes, os.PathLike))}
    paths = {path for path in paths - set(listings) - {sys.argv[0]}
             if not (path + "/").startswith(("/proc/", "/sys/", "/dev/"))
             and "__pycache__" not in path and os.path.exists(path)}
    # The root is an image, or is empty, so only a job's own files can change it.
    root, scratch = os.stat("/").st_dev, os.stat("/dev/shm").st_dev
    paths = {path for path in paths if os.stat(path).st_dev != scratch
             and (os.stat(path).st_dev != root or is_in_job_folder(path))}
    return paths if os.stat(sys.argv[0]).st_dev == scratch else paths | {sys.argv[0]}


def seal(opened: "list[Any]") -> bytes:
    """Return the program's path and its dependencies, each ended by a NUL."""
    global has_finalizers
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)
    list_job_folders()
    searched.update(sys.modules)
    paths = [os.path.abspath(sys.argv[0]), *sorted(dependencies(opened))]
    opened.clear()
    gc.collect()
    has_finalizers = any(hasattr(getattr(kind, "__del__", None), "__code__")
                         for kind in set(map(type, gc.get_objects())))
    gc.freeze()
    # A normal exit must be able to collect what is frozen, such as the names of __main__.
    atexit.register(gc.unfreeze)
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def list_job_folders() -> None:
    for folder in filter(is_in_job_folder, map(os.path.abspath, sys.path)):
        # A folder that the host shows there is checked like any other dependency.
        if not os.path.exists(folder) or os.access(folder, os.W_OK):
            listings[folder] = listing(folder)
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None and os.path.abspath(folder) in listings:
            del sys.path_importer_cache[folder]


def reseed() -> None:
    for generator in generators:
        if generator is not random._inst or "random" not in hidden:
            generator.seed()
    if numpy_generator():
        sys.modules["numpy.random"].seed()
    if "multiprocessing.process" in sys.modules:
        sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(32), 32)


def resume() -> bool:
    """Return whether the job can go on with this interpreter."""
    global is_restored
    is_restored = True
    reseed()
    return not is_shadowed(searched)


def add_argument(argument: bytes) -> None:
    sys.argv.append(os.fsdecode(argument))
    getattr(sys, "orig_argv", []).append(sys.argv[-1])


def finish() -> int:
    """Do what can be seen of a normal exit. Where more could be seen, ask for a normal one."""
    if getattr(sys, "last_type", None) is KeyboardInterrupt:
        return DEPART_INTERRUPTED
    if (has_finalizers or _thread._count() or sys.stdout is not sys.__stdout__
            or sys.stderr is not sys.__stderr__):
        return DEPART_IN_FULL

    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit.unregister(gc.unfreeze)
    atexit._run_exitfuncs()
    atexit.register(gc.unfreeze)
    # Everything from before the snapshot is frozen, so these are the job's own.
    if any(hasattr(kind, "__del__") for kind in set(map(type, gc.get_objects()))):
        return DEPART_IN_FULL
    try:
        flush()
    except (OSError, ValueError):
        return DEPART_IN_FULL
    return DEPART_AT_ONCE


sys.dont_write_bytecode = True
load_hidden()
import _thread  # noqa: E402
import atexit  # noqa: E402
import gc  # noqa: E402

random: "Any" = sys.modules["random"]
spec_type: "type[ModuleSpec]" = type(getattr(sys, "__spec__"))
hide()
sys.meta_path.insert(0, Finder)
flush()
