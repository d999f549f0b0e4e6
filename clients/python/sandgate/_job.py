"""Describes a job. Its fields are those of jobs.proto, whose comments are the reference."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Concatenate, Literal, ParamSpec, TypeVar

Fields = ParamSpec("Fields")
Made = TypeVar("Made")
Owner = TypeVar("Owner")
Answer = TypeVar("Answer")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on a job's whole process tree. In a request, zero means the profile's value."""

    wall_ms: int = 0
    cpu_ms: int = 0
    memory_mib: int = 0
    stack_mib: int = 0
    tasks: int = 0
    cpus: float = 0
    disk_mib: int = 0
    output_kib: int = 0


@dataclasses.dataclass(frozen=True)
class File:
    """A file, folder or link on its way into or out of a sandbox."""

    content: bytes = b""
    _: dataclasses.KW_ONLY
    kind: Literal["file", "folder", "link"] = "file"
    mode: int = 0
    link_target: str = ""
    modified_ns: int = dataclasses.field(default=0, compare=False)
    """When it was last modified, as `os.stat` gives it. With zero, it gets the present time."""
    error_number: int = 0
    """In a result, this is the errno that kept the path from being fetched."""


@dataclasses.dataclass(frozen=True)
class View:
    """Shows the folder /sandbox/`folder` of a held sandbox at /mnt/`name` too.

    `local_locks` says that nothing relies on file locks between a read-only view and its folder.
    """

    name: str
    folder: str
    _: dataclasses.KW_ONLY
    read_only: bool = False
    local_locks: bool = False


@dataclasses.dataclass(frozen=True)
class Case:
    """One run of a program. With no `expected_stdout`, any output passes."""

    stdin: str = ""
    expected_stdout: str | None = None
    _: dataclasses.KW_ONLY
    stdin_path: str | os.PathLike[str] | None = None
    expected_path: str | os.PathLike[str] | None = None
    """Each path names a file in place of the text. It is sent once for all of a caller's jobs."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Judge:
    """A checker or an interactor."""

    language: str
    code: str
    protocol: Literal["testlib", "kattis"]
    files: Mapping[str, str | bytes | File] | None = None
    args: Sequence[str] = ()
    limits: Limits | None = None


class NotGiven(str):
    """A default that is empty text, but can be told from an empty text that a model wrote."""


@dataclasses.dataclass(frozen=True)
class Job:
    """Give exactly one of `argv`, `shell`, or `language` with `code`."""

    argv: Sequence[str] = ()
    _: dataclasses.KW_ONLY
    shell: str | None = NotGiven()
    language: str = ""
    code: str | bytes | None = ""
    """Code that is None, or text with a NUL or a lone surrogate, gets the verdict "failed"."""
    code_name: str = ""
    args: Sequence[str] = ()

    stdin: str | bytes = b""
    stdin_open: bool = False
    """Standard input stays open after `stdin`, for a stream's `write`."""
    tty: tuple[int, int] | None = None
    """Gives the job a terminal with these rows and columns."""
    env: Mapping[str, str] | None = None
    cwd: str = ""
    files: Mapping[str, str | bytes | File] | None = None
    fetch: Sequence[str] = ()

    limits: Limits | None = None
    profile: str = ""
    image: str = ""
    user: str = ""
    image_user: bool = False
    image_command: bool = False
    priority: Literal["", "interactive", "batch"] = ""
    retries: int = 0
    runtimes: Sequence[str] = ()
    allow_hosts: Sequence[str] = ()
    offline: bool = False
    isolation: Literal["", "sandbox", "gvisor"] = ""
    sandbox: str = ""
    session: str = ""
    """In a held sandbox, the jobs of one session share a shell, or a notebook's kernel."""
    background: bool = False
    timeout: float = 0
    """The wall limit in seconds, which takes the place of `limits.wall_ms`."""

    cases: Sequence[Case] = ()
    compare: Literal["", "lines", "tokens", "exact"] = ""
    float_tolerance: float = 0
    absolute_tolerance: float = 0
    ignore_case: bool = False
    stop_on_failure: bool = False
    omit_passing_output: bool = False
    checker: Judge | None = None
    interactor: Judge | None = None
    test_code: str | None = None
    """Hidden tests for Python `code`. They run in a sandbox of their own."""
    test_files: Mapping[str, str | bytes | File] | None = None
    test_limits: Limits | None = None
    compile_limits: Limits | None = None

    id: str = ""
    labels: Mapping[str, str] | None = None
    idempotency_key: str = ""
    """A random key is used by default. Give one to find the same job from another process."""


def takes_fields_of(make: Callable[Fields, Made]) -> Callable[
        [Callable[[Owner, Made], Answer]], Callable[Concatenate[Owner, Fields], Answer]]:
    """Lets a method that takes one object be called with that object's fields instead."""

    def decorate(method: Callable[[Owner, Made], Answer]
                 ) -> Callable[Concatenate[Owner, Fields], Answer]:
        @functools.wraps(method)
        def spread(owner: Owner, /, *values: Fields.args, **fields: Fields.kwargs) -> Answer:
            return method(owner, make(*values, **fields))

        del spread.__dict__["__wrapped__"]  # Or help() would show the one object.
        return spread

    return decorate
