"""Runs Python jobs warm and cold, to compare the two."""

import uuid

from support.product import wait_for

# A job with a file outside its own folders always starts cold.
COLD_FILE = {"path": "/dev/shm/cold", "content": ""}
# A preloaded module's objects are frozen, so the collector no longer lists them.
PRELOADED = ("\nimport gc, sys\nprint(not any(one is vars(sys.modules[{!r}])"
             " for one in gc.get_objects()))")


def run(caller, code, **fields):
    fields = {"language": "python", "stdin": "line\n", **fields}
    return caller.call("Jobs/Run", code=code, idempotency_key=uuid.uuid4().hex, **fields)


def warm(caller, code, **fields):
    return wait_for(lambda: (result := run(caller, code, **fields)).usage.warm and result)


def cold(caller, code, files=(), **fields):
    result = run(caller, code, files=[*files, COLD_FILE], **fields)
    assert not result.usage.warm
    return result


def is_preloaded(caller, imports, module, **fields):
    result = run(caller, imports + PRELOADED.format(module), **fields)
    assert result.verdict == "ok", result.stderr
    return result.stdout.endswith("True\n")


def preload(caller, imports, module, **fields):
    """Run jobs that begin with those imports until the worker has done them in advance."""
    wait_for(lambda: is_preloaded(caller, imports, module, **fields))


def outcome(result):
    return result.verdict, result.exit_code, result.signal, result.stdout, result.stderr


def compare(caller, code, **fields):
    """Require a warm job to go as a cold one does, and return its result."""
    result = warm(caller, code, **fields)
    assert outcome(result) == outcome(cold(caller, code, **fields))
    return result
