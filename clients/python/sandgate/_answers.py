"""Defines what calls return. The comments in the .proto files describe the fields."""

import base64
import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from sandgate._errors import JobFailedError, SandgateError
from sandgate._job import File, Limits

Record = TypeVar("Record")

_QUOTED_STDERR_LENGTH = 2000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Usage:
    queue_ms: float = 0
    wall_ms: float = 0
    paused_ms: float = 0
    cpu_ms: float = 0
    memory_peak_mib: float = 0
    warm: bool = False
    reused: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkDenial:
    host: str
    port: int
    count: int
    error: SandgateError | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stage:
    """Says how one run of a program, a compiler or a case ended."""

    verdict: str
    exit_code: int | None = None
    signal: int | None = None
    stdout: str = ""
    stderr: str = ""
    usage: Usage = Usage()
    message: str = ""
    """The first difference from the expected output, or what a judge or the hidden tests said."""

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"


@dataclasses.dataclass(frozen=True, repr=False)
class Display:
    """Something that a notebook cell showed. Each property is None if it has no such format."""

    formats: Mapping[str, str]
    """Has every format, by MIME type. Those that are not text are in base64."""

    @property
    def text(self) -> str | None:
        return self.formats.get("text/plain")

    @property
    def html(self) -> str | None:
        return self.formats.get("text/html")

    @property
    def png(self) -> bytes | None:
        return base64.b64decode(self.formats["image/png"]) if "image/png" in self.formats else None

    @property
    def json(self) -> Any:
        return json.loads(self.formats.get("application/json", "null"))

    def __repr__(self) -> str:
        return f"<Display {self.text!r} as {', '.join(sorted(self.formats))}>"


@dataclasses.dataclass(frozen=True, kw_only=True)
class CellException:
    name: str
    value: str
    traceback: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result(Stage):
    """Says how a job ended, and holds its output. U+FFFD replaces bytes that are not text."""

    id: str = ""
    job_id: str = ""
    stdout_bytes: bytes = dataclasses.field(default=b"", repr=False)
    stderr_bytes: bytes = dataclasses.field(default=b"", repr=False)
    dropped_bytes: int = 0
    """Counts the output that a background job lost because nobody read it in time."""
    files: Mapping[str, File] = dataclasses.field(default_factory=dict, repr=False)
    error: SandgateError | None = None
    limits: Limits = Limits()
    enforced: Mapping[str, str] = dataclasses.field(default_factory=dict)
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    attempts: int = 0
    environment: str = ""
    image: str = ""
    network_denied: Sequence[NetworkDenial] = ()
    checkpoint: int = 0
    new_session: bool = False
    """The session had no state, because this was its first command or its sandbox restarted."""
    processes_lost: str = ""
    """Why a gVisor sandbox's processes did not outlast a stop, a restore or a fork."""
    value: Display | None = None
    """The value of a notebook cell's last expression."""
    displays: Sequence[Display] = ()
    exception: CellException | None = None
    execution_count: int = 0
    compile: Stage | None = None
    cases: Sequence[Stage] = ()
    passed: int = 0
    total: int = 0
    test_line: int = 0

    def check(self) -> "Result":
        """Returns the result if its verdict is "ok". Else raises `error`, or a JobFailedError."""
        if self.ok:
            return self
        if self.error is not None:
            raise self.error
        stage = self.compile if self.compile is not None and not self.compile.ok else self
        code = "" if stage.exit_code is None else f" and the exit code {stage.exit_code}"
        stderr = stage.stderr[-_QUOTED_STDERR_LENGTH:].strip()
        raise JobFailedError(
            "job.failed", f"The job {self.job_id} ended with the verdict '{self.verdict}'{code}.",
            self.message or stderr and f"Its standard error ends: {stderr}", target=self.verdict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Output:
    """A piece of a job's output."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str
    """A character that was cut between two pieces comes whole with the second."""
    attempt: int
    """When this rises, the job has been started again and its output begins afresh."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileEntry:
    path: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified_at: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Listing:
    entries: Sequence[FileEntry]
    truncated: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileEvent:
    change: Literal["created", "written", "attributes", "removed"]
    path: str
    is_folder: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class GrepMatch:
    path: str
    line_number: int
    line: str
    line_truncated: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Matches:
    matches: Sequence[GrepMatch]
    truncated: bool
    skipped_files: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Upload:
    """The broker has the file. If it is not in the sandbox too, `reason` says why."""

    size: int
    synced: bool
    reason: SandgateError | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class SandboxEntry:
    sandbox: str
    """This is its key."""
    state: str
    profile: str
    image: str
    created_at: str
    used_at: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckpointEntry:
    checkpoint: int
    name: str
    created_at: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Image:
    name: str
    digest: str
    source: str
    created_at: str
    size: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Principal:
    name: str
    role: str
    token_id: str
    user_role: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decision:
    """Holds the gate's answer. It is true if the gate allows the request."""

    allowed: bool
    rule: str
    denial: SandgateError | None

    def __bool__(self) -> bool:
        return self.allowed


def record_of(kind: type[Record], message: Any, /, **given: Any) -> Record:
    """Makes a `kind` from the given fields, and copies its other fields from the message."""
    names = [field.name for field in dataclasses.fields(kind) if field.name not in given]
    return kind(**{name: getattr(message, name) for name in names}, **given)
