"""Ends a job without taking the interpreter apart, wherever the job could not tell the difference.

A full exit would write to nearly every page of the snapshot, and so cost more than most jobs do.
"""

import _thread
import _weakref
import atexit
import gc
import sys

# The callbacks of these modules' weak references only tidy their own containers.
TIDY_MODULES = {None, "weakref", "_weakrefset"}


class Marker:
    """A job that freezes its own objects hides them from us, and hides this one too."""


has_finalizers = False
marker: "Marker | None" = None


def freeze() -> None:
    """Take every object out of the collector's lists, so that the lists have only a job's own."""
    global has_finalizers, marker
    gc.collect()
    has_finalizers = any(hasattr(getattr(kind, "__del__", None), "__code__")
                         for kind in set(map(type, gc.get_objects())))
    gc.freeze()
    marker = Marker()
    # A full exit must be able to collect what is frozen, such as the names of __main__.
    atexit.register(gc.unfreeze)


def could_notice() -> bool:
    """Whether any code would run if the job's objects were destroyed."""
    objects = gc.get_objects()
    kinds = set(map(type, objects))
    if Marker not in kinds or any(hasattr(kind, "__del__") for kind in kinds):
        return True
    return _weakref.ref in kinds and any(
        getattr(one.__callback__, "__module__", None) not in TIDY_MODULES
        for one in objects if type(one) is _weakref.ref)


def finish() -> bool:
    """Do what can be seen of a normal exit. Return False if the job needs a full one after all."""
    if (has_finalizers or _thread._count() or sys.stdout is not sys.__stdout__
            or sys.stderr is not sys.__stderr__):
        return False

    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit.unregister(gc.unfreeze)
    atexit._run_exitfuncs()
    atexit.register(gc.unfreeze)
    if could_notice():
        return False
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (OSError, ValueError):
        return False
    return True
