"""A held sandbox behind DeerFlow's interface.

DeerFlow's tools speak of /mnt/user-data, where a job cannot write. That folder is kept under
/sandbox instead, and its name is changed in paths, in commands and in their output.
"""

import contextlib
import errno
import importlib
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from deerflow.sandbox.exceptions import SandboxError
from deerflow.sandbox.sandbox import Sandbox as DeerFlowSandbox
from deerflow.sandbox.search import GrepMatch, should_ignore_path, truncate_line

from sandgate import DeniedError, File, Limits, Result, Sandbox, SandgateError

SHOWN_ROOT = "/mnt/user-data"
REAL_ROOT = "/sandbox/user-data"
FILE_BYTES_MAX = 100 * 1024 * 1024

_FOLDERS = ("workspace", "uploads", "outputs")
# The sandbox skips these itself, so that what DeerFlow ignores does not use up an answer's cap.
_PATTERNS = getattr(importlib.import_module("deerflow.sandbox.search"), "IGNORE_PATTERNS", ())
_IGNORED = [name for name in {*_PATTERNS, ".git", ".venv", "venv", "node_modules", "__pycache__"}
            if should_ignore_path(name)]
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _moved(text: str, old_root: str, new_root: str) -> str:
    return re.sub(rf"(?<![\w.]){re.escape(old_root)}(?![\w-])", new_root, text)


def _real(path: str) -> str:
    return REAL_ROOT + path[len(SHOWN_ROOT):] if f"{path}/".startswith(f"{SHOWN_ROOT}/") else path


class SandgateSandbox(DeerFlowSandbox):
    def __init__(self, held: Sandbox, *, env: dict[str, str], timeout: float) -> None:
        super().__init__(held.key)
        self.held = held
        self.is_prepared = False
        self._env = env
        self._timeout = timeout

    @contextlib.contextmanager
    def _using(self) -> Iterator[Sandbox]:
        """DeerFlow's tools show a SandboxError's own words to the model, and the run goes on."""
        try:
            self._prepare()
            yield self.held
        except SandgateError as error:
            raise SandboxError(str(error)) from error

    def _prepare(self) -> None:
        # A role that may not make folders may still be allowed the call that follows.
        if not self.is_prepared and self.held.acquire():
            with contextlib.suppress(DeniedError):
                folders = {f"{REAL_ROOT}/{name}": File(kind="folder") for name in _FOLDERS}
                self.held.run(files=folders).check()
            self.is_prepared = True

    def execute_command(self, command: str, env: dict[str, str] | None = None,
                        timeout: float | None = None) -> str:
        for name in env or {}:
            if not _VARIABLE_NAME.fullmatch(name):
                raise ValueError(f"{name!r} cannot name a variable. Use letters, digits and _.")
        try:
            with self._using():
                result = self._run(timeout or self._timeout, env={**self._env, **(env or {})},
                                   shell=_moved(command, SHOWN_ROOT, REAL_ROOT))
        except SandboxError as error:
            return f"Error: {error}"
        return _moved(_report_of(result), REAL_ROOT, SHOWN_ROOT)

    def _run(self, seconds: float, **job: Any) -> Result:
        """Runs a job. If the timeout is longer than the profile allows, the profile's is used."""
        try:
            return self.held.run(**job, limits=Limits(wall_ms=max(1, int(seconds * 1000))))
        except DeniedError as error:
            if error.code != "limit.too_high":
                raise
            return self.held.run(**job)

    def read_file(self, path: str, start_line: int | None = None,
                  end_line: int | None = None) -> str:
        first = max(start_line or 1, 1)
        if end_line is not None and end_line < first:
            return ""
        with self._using() as held:
            text = held.read_text(_real(path), start_line=first, max_bytes=FILE_BYTES_MAX,
                                  line_count=0 if end_line is None else end_line - first + 1)
        return text if start_line is None and end_line is None else text.removesuffix("\n")

    def download_file(self, path: str) -> bytes:
        if ".." in path.split("/") or not path.startswith(f"{SHOWN_ROOT}/"):
            raise PermissionError(errno.EACCES, f"Only files under {SHOWN_ROOT} may leave", path)
        try:
            return self.held.read_bytes(_real(path), max_bytes=FILE_BYTES_MAX)
        except SandgateError as error:
            number = errno.EACCES if isinstance(error, DeniedError) else errno.EIO
            raise OSError(number, str(error), path) from error

    def write_file(self, path: str, content: str, append: bool = False) -> None:
        with self._using() as held:
            held.write_file(_real(path), content, append=append)

    def update_file(self, path: str, content: bytes) -> None:
        """A person who is denied the sandbox may still attach a file to a conversation."""
        with self._using() as held:
            try:
                held.write_file(_real(path), content)
            except DeniedError:
                if not path.startswith(f"{SHOWN_ROOT}/uploads/"):
                    raise
                held.upload(_real(path), content)

    def list_dir(self, path: str, max_depth: int = 2) -> list[str]:
        with self._using() as held:
            listing = held.list_dir(_real(path), depth=max_depth, exclude=_IGNORED)
        paths = [posixpath.join(path, entry.path) + ("/" if entry.kind == "folder" else "")
                 for entry in listing.entries if not should_ignore_path(entry.path)]
        return [*paths, "(more entries are not shown)"] if listing.truncated else paths

    def glob(self, path: str, pattern: str, *, include_dirs: bool = False,
             max_results: int = 200) -> tuple[list[str], bool]:
        # DeerFlow matches a pattern against the end of a path, at any depth.
        anywhere = pattern if pattern.startswith("**/") else f"**/{pattern}"
        with self._using() as held:
            listing = held.glob(anywhere, _real(path), exclude=_IGNORED)
        entries = [entry for entry in listing.entries if include_dirs or entry.kind != "folder"]
        found = [shown for entry in entries if (shown := _shown(entry.path, path))]
        return found[:max_results], listing.truncated or len(found) > max_results

    def grep(self, path: str, pattern: str, *, glob: str | None = None, literal: bool = False,
             case_sensitive: bool = False, max_results: int = 100) -> tuple[list[GrepMatch], bool]:
        with self._using() as held:
            answer = held.grep(pattern, _real(path), literal=literal, exclude=_IGNORED,
                               ignore_case=not case_sensitive,
                               glob=f"**/{glob.removeprefix('**/')}" if glob else "")
        found = [GrepMatch(shown, match.line_number, truncate_line(match.line))
                 for match in answer.matches if (shown := _shown(match.path, path))]
        return found[:max_results], answer.truncated or len(found) > max_results


def _shown(found: str, root: str) -> str | None:
    """Converts a path found under `root` to DeerFlow's form, or to None if it ignores it."""
    rest = found[len(_real(root)):]
    return None if should_ignore_path(rest) else root + rest


def _report_of(result: Result) -> str:
    if result.error is not None:
        ending = f"Error: {result.error}"
    elif result.exit_code is not None:
        ending = f"Exit Code: {result.exit_code}" if result.exit_code else ""
    elif result.signal is not None:
        ending = f"Exit Code: {128 + result.signal}"
    else:
        ending = f"Error: The command was ended, with the verdict '{result.verdict}'."
    refusals = [str(denial.error) for denial in result.network_denied if denial.error]
    parts = [result.stdout, result.stderr, *refusals, ending]
    return "\n".join(filter(None, parts)) or "(no output)"
