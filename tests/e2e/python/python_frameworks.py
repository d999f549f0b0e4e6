"""Where Inspect AI or DeerFlow is not installed, the few names that our providers take from it.

The providers then still run against a real broker. With the frameworks installed, the same tests
use their classes.
"""

import dataclasses
import importlib.util
import sys
import types


def stand_in_for(package, modules):
    if package not in sys.modules and importlib.util.find_spec(package) is None:
        for name, members in {package: {}, **modules}.items():
            sys.modules[name] = types.ModuleType(name)
            vars(sys.modules[name]).update(members)


def exception(name):
    return type(name, (Exception,), {})


class Environment:
    def as_type(self, kind):
        return self


class Model:
    def __init__(self, **fields):
        vars(self).update(fields)


class Identified:
    def __init__(self, key):
        self.id = key


def provide_inspect_ai():
    stand_in_for("inspect_ai", {"inspect_ai.util": {
        "ExecResult": types.SimpleNamespace,
        "OutputLimitExceededError": exception("OutputLimitExceededError"),
        "SandboxUnavailableError": exception("SandboxUnavailableError"),
        "SandboxEnvironment": Environment,
        "SandboxEnvironmentLimits": types.SimpleNamespace(
            MAX_EXEC_OUTPUT_SIZE=10 << 20, MAX_EXEC_OUTPUT_SIZE_STR="10 MiB",
            MAX_READ_FILE_SIZE=100 << 20, MAX_READ_FILE_SIZE_STR="100 MiB"),
        "sandboxenv": lambda name: lambda kind: kind,
    }})
    stand_in_for("pydantic", {"pydantic": {"BaseModel": Model, "ConfigDict": dict}})


def provide_deerflow():
    stand_in_for("deerflow", {
        "deerflow.config": {"get_app_config": None},
        "deerflow.config.paths": {"get_paths": None},
        "deerflow.sandbox.exceptions": {"SandboxError": exception("SandboxError")},
        "deerflow.sandbox.sandbox": {"Sandbox": Identified},
        "deerflow.sandbox.sandbox_provider": {"SandboxProvider": object},
        "deerflow.sandbox.search": {
            "GrepMatch": dataclasses.make_dataclass("GrepMatch", ["path", "line_number", "line"]),
            "should_ignore_path": lambda path: bool({".git", ".venv"} & set(path.split("/"))),
            "truncate_line": str,
        },
    })
