"""Splits a job into a request, and the input that is too large to go in the request."""

import dataclasses
import re
import uuid
from collections.abc import Mapping
from typing import Any

from sandgate._code import result_of_invalid_code
from sandgate._errors import invalid
from sandgate._job import Case, File, Job, Limits

_INLINE_BYTES = 512 * 1024
_STDIN_FILE_BYTES = 64 * 1024 * 1024
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_LISTS = ("argv", "args", "fetch", "runtimes", "allow_hosts", "cases")


def bytes_of(content: str | bytes, name: str) -> bytes:
    if isinstance(content, (bytes, bytearray, memoryview)):
        return bytes(content)
    if not isinstance(content, str):
        raise invalid(name, f"is of the type {type(content).__name__}", "Give it str or bytes")
    try:
        return content.encode()
    except UnicodeEncodeError as error:
        raise invalid(name, "has a lone surrogate, which is not text", "Give it bytes") from error


def _input_of(content: str | bytes, name: str) -> bytes:
    """Encodes a program's input. A lone surrogate is passed on, for the program to handle."""
    if isinstance(content, str):
        return content.encode(errors="surrogatepass")
    return bytes_of(content, name)


def path_fields(path: str) -> dict[str, Any]:
    """Returns a path's fields. As in `os`, a surrogate stands for a byte that is not UTF-8."""
    text = _ESCAPED_BYTE.sub("\ufffd", path) if isinstance(path, str) else path
    if text == path:
        return {"path": path}
    return {"path": text, "path_bytes": path.encode(errors="surrogateescape")}


def limits_fields(limits: Limits | None, name: str = "limits") -> dict[str, Any] | None:
    if limits is not None and not isinstance(limits, Limits):
        raise invalid(name, "is not a sandgate.Limits", "Write it as Limits(wall_ms=3000)")
    return None if limits is None else vars(limits)


class Submission:
    """`request` has the fields of a Job, and `inputs` what Jobs/Write is to send, by stream.

    A job with a `failure` is not sent: that is its result.
    """

    def __init__(self, job: Job) -> None:
        _check_shapes(job)
        self.failure = result_of_invalid_code(job)
        self._room = _INLINE_BYTES
        self._chunked: list[bytes] = []
        self.inputs: dict[str, bytes] = {}
        self.request: dict[str, Any] = {
            **{name: value for name, value in vars(job).items() if value and name != "stdin"},
            "idempotency_key": job.idempotency_key or uuid.uuid4().hex,
            "limits": limits_fields(job.limits),
            "compile_limits": limits_fields(job.compile_limits, "compile_limits"),
            "fetch": [path for path in job.fetch if "path_bytes" not in path_fields(path)],
            "fetch_bytes": [fields["path_bytes"] for fields in map(path_fields, job.fetch)
                            if "path_bytes" in fields],
            # In the stream, the cases' contents follow the files'.
            "files": [self._file(path, file) for path, file in (job.files or {}).items()],
            "cases": [self._case(case) for case in job.cases],
        }
        if isinstance(job.code, (bytes, bytearray)):
            self.request["code_bytes"] = bytes(self.request.pop("code", b""))
        streamed = self._add_stdin(_input_of(job.stdin, "stdin"))
        # Files go first, since the job cannot start without them.
        if self._chunked:
            self.inputs["files"] = b"".join(self._chunked)
            self._chunked.clear()
        if streamed:
            self.inputs["stdin"] = streamed

    def _add_stdin(self, stdin: bytes) -> bytes:
        """Returns the input if it is too large to be a file, and so must be streamed to the job."""
        if len(stdin) <= _INLINE_BYTES:
            self.request["stdin_bytes"] = stdin
        elif len(stdin) <= _STDIN_FILE_BYTES:
            self.request["stdin_size"] = len(stdin)
            self._chunked.append(stdin)
        else:
            self.request["stdin_open"] = True
            return stdin
        return b""

    def _goes_inline(self, *contents: bytes) -> bool:
        """Returns True if the contents fit in the request, or else queues them for Jobs/Write."""
        size = sum(map(len, contents))
        if size > self._room:
            self._chunked += contents
            return False
        self._room -= size
        return True

    def _file(self, path: str, given: str | bytes | File) -> dict[str, Any]:
        file = given if isinstance(given, File) else File(_input_of(given, path))
        content = bytes_of(file.content, path)
        seconds, nanos = divmod(file.modified_ns, 10**9)
        fields = dict(path_fields(path), kind=file.kind, mode=file.mode,
                      link_target=file.link_target, modified_seconds=seconds, modified_nanos=nanos)
        if self._goes_inline(content):
            return {**fields, "content_bytes": content}
        return {**fields, "chunked": True, "size": len(content)}

    def _case(self, case: Case) -> dict[str, Any]:
        stdin = bytes_of(case.stdin, "cases.stdin")
        expected = bytes_of(case.expected_stdout or "", "cases.expected_stdout")
        if self._goes_inline(stdin, expected):
            return dataclasses.asdict(case)
        return {"chunked": True, "stdin_size": len(stdin), "expected_size": len(expected),
                "expected_stdout": None if case.expected_stdout is None else ""}


def _check_shapes(job: Job) -> None:
    """Refuses a string where a list belongs, which protobuf would split into letters."""
    for name in _LISTS:
        if isinstance(getattr(job, name), (str, bytes)):
            raise invalid(name, "is one string, and not a list",
                          "Give it a list, or put a command line in 'shell'")
    if not isinstance(job.files or {}, Mapping):
        raise invalid("files", "is not a mapping", "Write it as {path: content}")
    if job.cases == []:
        raise invalid("cases", "is empty, so any program would pass",
                      "Give at least one case, or leave it out")
    if not all(isinstance(case, Case) for case in job.cases):
        raise invalid("cases", "holds something else", "Write each as Case(stdin, expected_stdout)")
