"""Prepares a Python for its snapshot, and brings each restored copy up to date.

capture.c calls the functions here in their order. A `log` is as in calls.h, and covers the step
before. The message of a RuntimeError tells the operator why jobs start cold.
"""

import os
import sys

import warm_exit
import warm_files
import warm_hidden
import warm_random
import warm_variables
from warm_calls import CHANGED, CREATED, OPENED, VARIABLE, Calls

finish = warm_exit.finish


class Capture:
    """Holds what is needed only until the snapshot is taken."""

    program: str
    preloads: "list[str]"
    imports: "list[str]"
    late_variables: "list[str]"
    # These are the logs of Python's own start, of the preloads and of the job's imports.
    logs: "list[bytes]" = []
    free_inodes: int
    random_states: "dict[int, object]"


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def start(order: bytes, program: "tuple[str]") -> None:
    """Load the hidden modules. The order is as in format.h."""
    Capture.program, = program
    Capture.preloads, Capture.imports, Capture.late_variables = (
        part.split() for part in order.decode().split(";"))
    sys.dont_write_bytecode = True
    warm_hidden.load()
    flush()


def check_start(log: bytes) -> None:
    """Check what has run so far, which includes the .pth files and sitecustomize."""
    Capture.logs.append(log)
    if Calls(log).paths(CREATED, CHANGED):
        raise RuntimeError("a .pth file or sitecustomize writes a file")
    # The module `random` has been loaded, so if no generator is found then its draw went unseen.
    if not (warm_random.adopt(Calls(log).draws()) and warm_random.generators):
        raise RuntimeError("a .pth file or sitecustomize seeds or uses a random generator")


def load_preloads() -> None:
    """Import the modules that the language names. A job that needs a missing one hears why."""
    for name in Capture.preloads:
        try:
            __import__(name)
        except ImportError:
            pass
    flush()


def check_preloads(log: bytes) -> None:
    """Whoever names a module in `preload` has accepted that jobs share what it sets up."""
    Capture.logs.append(log)
    warm_random.adopt(Calls(log).draws())
    Capture.random_states = warm_random.states()
    Capture.free_inodes = warm_files.count_free_inodes()


def load_imports() -> bool:
    """Carry out the job's imports as its own file would. Return False if one of them raises."""
    main = vars(sys.modules["__main__"])
    known = set(main)
    main.update(__file__=Capture.program, __cached__=None)
    try:
        with warm_random.ExampleWatch():
            for name, _, child in (word.partition(":") for word in Capture.imports):
                # Python shows a DeprecationWarning only if __main__ has imported the module.
                statement = f"__import__({name!r}, fromlist={child.split()})"
                exec(compile(statement, Capture.program, "exec"), main)
    except BaseException:
        return False
    for name in set(main) - known:
        del main[name]
    flush()
    return True


def check_imports(log: bytes) -> None:
    Capture.logs.append(log)
    if os.path.abspath(Capture.program) in Calls(log).paths(OPENED):
        raise RuntimeError("a module reads the job's code when it is imported")
    if not (warm_random.adopt(Calls(log).draws())
            and all(warm_random.states().get(key) == state
                    for key, state in Capture.random_states.items())):
        raise RuntimeError("a module seeds or uses a random generator when it is imported")
    warm_files.keep_made(Calls(log), Capture.free_inodes)


def check_variables() -> bool:
    """Return whether the late variables can wait until a job is restored."""
    warm_variables.stop_watching()
    names = Calls(b"".join(Capture.logs)).texts(VARIABLE)
    return warm_variables.postpone(Capture.late_variables, names, has_run_program())


def has_run_program() -> bool:
    with open("/proc/self/stat", "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[8]) > 0  # Its children's page faults.


def seal() -> bytes:
    """Return the program's path, the paths that must not change, and those that must not appear.

    Each path ends with a NUL, and each of the two lists ends with another.
    """
    warm_random.postpone_hidden()
    calls = Calls(b"".join(Capture.logs))
    warm_files.note_folders(calls)
    present, absent = warm_files.dependencies(calls)
    answer = b"".join(os.fsencode(path) + b"\0"
                      for path in [Capture.program, *sorted(present), "", *sorted(absent), ""])

    del calls, present, absent, Capture.logs, Capture.random_states
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)
    warm_hidden.searched.update(sys.modules)
    warm_exit.freeze()
    return answer


def has_work_for_every_job() -> bool:
    """If this is False, `resume` is called only for a job that has brought files."""
    return bool(warm_random.needs_reseeding() or warm_variables.late or warm_files.made)


def add_argument(argument: bytes) -> None:
    sys.argv.append(os.fsdecode(argument))
    getattr(sys, "orig_argv", []).append(sys.argv[-1])


def resume() -> bool:
    """Return whether the job can go on with this interpreter."""
    if warm_files.is_shadowed(warm_hidden.searched) or warm_files.has_other_listings():
        return False
    warm_random.reseed()
    if warm_variables.late:
        warm_variables.add_late()
    return warm_files.remake()


# Our own modules stay out of every job's view.
OWN_MODULES = [sys.modules.pop("warm_" + name)
               for name in "variables calls files hidden random exit up".split()]
