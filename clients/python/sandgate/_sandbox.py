"""Defines the held sandbox, which keeps its files and processes between jobs."""

import asyncio
import dataclasses
import errno
import os
import posixpath
import uuid
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sandgate._answers import (
    CheckpointEntry, FileEntry, GrepMatch, Listing, Matches, Result, Upload, record_of,
)
from sandgate._caller import Caller
from sandgate._errors import DeniedError, NotFoundError, SandgateError, as_os_error, error_in
from sandgate._folders import files_under, save_files
from sandgate._images import make_image
from sandgate._job import File, Job, takes_fields_of
from sandgate._submission import Submission, bytes_of
from sandgate._stream import Action, AsyncStream, submit
from sandgate._watch import AsyncWatch

_PIECE_BYTES = 4 * 1024 * 1024
_READ_TRIES = 50
_NEEDS_EXISTING = ("Checkpoint", "ListCheckpoints", "Restore", "Fork", "Stop", "CreateUrl")


class AsyncSandbox:
    """A client's `sandbox()` returns this. Paths are relative to /sandbox, or absolute.

    A file call that fails raises the OSError that it would on a local file.
    """

    def __init__(self, caller: Caller, key: str | None, settings: dict[str, Any] | None) -> None:
        """With None for the settings, it stands for a sandbox that it must never create."""
        self.key = uuid.uuid4().hex if key is None else key
        self.denial: DeniedError | None = None
        """Says why the last try to acquire the sandbox was denied, if it was."""
        self._caller = caller
        self._settings = settings
        self._is_temporary = key is None
        self._is_acquired = False

    async def __aenter__(self) -> "AsyncSandbox":
        try:
            await self.acquire()
        except BaseException as error:
            if not isinstance(error, SandgateError):
                await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._is_temporary and self.denial is None:
            await self._caller.link.runtime.shield(self.release())

    async def acquire(self) -> bool:
        """Makes the sandbox, or finds it. A denial gives False, and later calls raise it."""
        try:
            await self._require()
        except DeniedError:
            return False
        return True

    async def _require(self) -> None:
        """Acquires the sandbox first, since any other call would create it without its settings."""
        if self._is_acquired or self._settings is None:
            return
        try:
            await self._caller.call("Sandboxes/Acquire", sandbox=self.key, **self._settings)
        except DeniedError as denial:
            self.denial = denial
            raise
        self.denial = None
        self._is_acquired = True

    async def _run_acquired(self, action: Action) -> Any:
        """If the sandbox has expired meanwhile, this makes it again, with the same settings."""
        await self._require()
        try:
            return await action()
        except NotFoundError as error:
            if error.code != "sandbox.not_found" or self._settings is None:
                raise
        self._is_acquired = False
        await self._require()
        return await action()

    async def _call(self, name: str, /, **fields: Any) -> Any:
        if name not in _NEEDS_EXISTING:
            return await self._run_acquired(lambda: self._send(name, must_exist=True, **fields))
        # These calls need an existing sandbox. Creating one would hide a mistyped key.
        if self._is_temporary:
            await self._require()
        return await self._send(name, **fields)

    async def _send(self, name: str, /, **fields: Any) -> Any:
        key = uuid.uuid4().hex
        with as_os_error(fields.get("path")):
            try:
                return await self._caller.call(f"Sandboxes/{name}", sandbox=self.key,
                                               idempotency_key=key, **fields)
            except (asyncio.CancelledError, KeyboardInterrupt):
                await self._caller.link.runtime.shield(self._caller.cancel(job_key=key))
                raise

    def _submission_of(self, job: Job) -> Submission:
        submission = Submission(dataclasses.replace(job, sandbox=self.key))
        submission.request["must_exist"] = True
        return submission

    def _stream_of(self, submission: Submission) -> AsyncStream:
        return AsyncStream(self._caller, submission, runner=self._run_acquired)

    @takes_fields_of(Job)
    async def run(self, job: Job) -> Result:
        """Runs a job in the sandbox. It takes the fields of Job."""
        async with self._stream_of(self._submission_of(job)) as stream:
            return await stream.result()

    @takes_fields_of(Job)
    def stream(self, job: Job) -> AsyncStream:
        """Runs a job in the sandbox, and gives its output as it comes."""
        return self._stream_of(self._submission_of(job))

    @takes_fields_of(Job)
    async def submit(self, job: Job) -> str:
        """Starts a job that outlives the client, and gives its id. Use `background` for servers."""
        submission = self._submission_of(job)
        return str(await self._run_acquired(lambda: submit(self._caller, submission)))

    async def run_cell(self, /, code: str, *, language: str = "python", session: str = "main",
                       **fields: Any) -> Result:
        """Runs a notebook cell, whose variables last. It also takes the other fields of Job."""
        return await self.run(code=code, language=language, session=session, **fields)

    async def url(self, port: int, *, expires_in: int = 3600) -> str:
        """Returns a URL for a web server inside. Anyone can use it, for that many seconds."""
        return str((await self._call("CreateUrl", port=port, lifetime_seconds=expires_in)).url)

    async def read_bytes(self, path: str, *, start_line: int = 0, line_count: int = 0,
                         max_bytes: int = 1024 ** 3, user: str = "",
                         image_user: bool = False) -> bytes:
        """Reads the file or some of its lines, counted from 1. Past `max_bytes` it raises EFBIG."""
        for _ in range(_READ_TRIES):
            data = await self._read_pieces(path, start_line, line_count, max_bytes, user=user,
                                           image_user=image_user)
            if data is not None:
                return data
        raise OSError(errno.EAGAIN, "File was replaced each time that it was being read", path)

    async def _read_pieces(self, path: str, start_line: int, line_count: int,
                           max_bytes: int, **account: Any) -> bytes | None:
        """Gives None if the file was replaced between two pieces."""
        data, offset, file_id = bytearray(), 0, None
        while True:
            piece = await self._call(
                "ReadFile", path=path, offset=offset, start_line=start_line, line_count=line_count,
                max_bytes=min(_PIECE_BYTES, max_bytes - len(data) + 1), **account)
            if file_id not in (None, piece.file_id):
                return None
            file_id = piece.file_id
            data += piece.data
            if len(data) > max_bytes:
                raise OSError(errno.EFBIG, f"File is larger than {max_bytes} bytes", path)
            lines_read = piece.data.count(b"\n") if line_count else 0
            if not piece.truncated or 0 < line_count == lines_read:
                return bytes(data)
            offset, start_line = piece.offset + len(piece.data), 0
            line_count -= lines_read

    async def read_text(self, path: str, *, start_line: int = 0, line_count: int = 0,
                        max_bytes: int = 1024 ** 3, errors: str = "strict") -> str:
        """Reads as `read_bytes` does, and decodes UTF-8. Line ends stay as they are."""
        data = await self.read_bytes(path, start_line=start_line, line_count=line_count,
                                     max_bytes=max_bytes)
        return data.decode(errors=errors)

    async def write_file(self, path: str, content: str | bytes, *, append: bool = False,
                         mode: int = 0, user: str = "", image_user: bool = False) -> None:
        """Writes a file, and makes missing folders. A failed write changes nothing."""
        data = bytes_of(content, "content")
        if len(data) <= _PIECE_BYTES:
            await self._call("WriteFile", path=path, content_bytes=data, append=append, mode=mode,
                             user=user, image_user=image_user)
            return

        # A job's files go to the broker in pieces, and are put in place once all have come.
        submission = self._submission_of(Job(files={path: File(data, mode=mode)}, user=user,
                                             image_user=image_user))
        submission.request["files"][0]["if_exists"] = "append" if append else "overwrite"
        await self._copy(submission, path)

    async def copy_in(self, local: str | os.PathLike[str], path: str) -> None:
        """Copies a local file or folder to that path, over what is there."""
        files = dict(files_under(Path(local), path.rstrip("/") or "."))
        await self._copy(self._submission_of(Job(files=files)), path)

    async def copy_out(self, path: str, local: str | os.PathLike[str]) -> None:
        """Copies a file or folder to that local path, over what is there."""
        result = await self._copy(self._submission_of(Job(fetch=[path])), path)
        save_files(result.files, path, Path(local))

    async def _copy(self, submission: Submission, path: str) -> Result:
        async with self._stream_of(submission) as stream:
            result = await stream.result()
        if result.verdict == "disk_limit":
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT), path) from result.error
        with as_os_error(path):
            return result.check()

    async def edit_file(self, path: str, old_text: str, new_text: str, *,
                        replace_all: bool = False) -> int:
        """Replaces the one match, or with `replace_all` every match. Returns the count."""
        change = await self._call("EditFile", path=path, old_text=old_text, new_text=new_text,
                                  replace_all=replace_all)
        return int(change.replacements)

    async def remove_file(self, path: str, *, recursive: bool = False) -> None:
        await self._call("RemoveFile", path=path, recursive=recursive)

    async def list_dir(self, path: str = "", *, depth: int = 1,
                       exclude: Sequence[str] = ()) -> Listing:
        """Lists a folder, with paths relative to it. `exclude` has patterns of names to skip."""
        return _listing_of(await self._call("ListDir", path=path, depth=depth, exclude=exclude), "")

    async def glob(self, pattern: str, path: str = "", *, exclude: Sequence[str] = ()) -> Listing:
        """Finds the paths that match a shell pattern, in which "**" matches any depth."""
        listing = await self._call("Glob", path=path, pattern=pattern, exclude=exclude)
        return _listing_of(listing, path)

    async def grep(self, pattern: str, path: str = "", *, literal: bool = False,
                   ignore_case: bool = False, glob: str = "",
                   exclude: Sequence[str] = ()) -> Matches:
        """Searches a file or a folder for a regular expression. Paths start with `path`."""
        found = await self._call("Grep", path=path, pattern=pattern, literal=literal,
                                 ignore_case=ignore_case, glob=glob, exclude=exclude)
        return record_of(Matches, found, matches=[
            record_of(GrepMatch, match, path=match.full_path) for match in found.matches])

    def watch_dir(self, path: str = "", *, recursive: bool = False,
                  exclude: Sequence[str] = ()) -> AsyncWatch:
        """Follows the changes in a folder. Use it in a `with` block. Paths start with `path`."""
        fields = {"sandbox": self.key, "path": path, "recursive": recursive, "exclude": exclude}
        return AsyncWatch(self._caller, fields, self._run_acquired)

    async def upload(self, path: str, content: str | bytes) -> Upload:
        """Stores a file at the broker, even for a caller who is denied the sandbox."""
        self._is_acquired = False
        await self.acquire()
        answer = await self._caller.call("Sandboxes/Upload", sandbox=self.key, path=path,
                                         content_bytes=bytes_of(content, "content"),
                                         must_exist=True)
        return record_of(Upload, answer, reason=error_in(answer, "reason"))

    async def checkpoint(self, *, keep: int = 0, name: str = "") -> int:
        """Saves /sandbox, and returns its number. Only the latest `keep` and the named remain.
        Under gVisor it saves the processes too, and warns if it cannot."""
        taken = await self._call("Checkpoint", keep=keep, name=name)
        if taken.processes_not_saved:
            warnings.warn("The checkpoint has the files, but not the processes: "
                          f"{taken.processes_not_saved}.", RuntimeWarning, stacklevel=2)
        return int(taken.checkpoint)

    async def list_checkpoints(self) -> list[CheckpointEntry]:
        """Lists the checkpoints that can be restored, oldest first."""
        listing = await self._call("ListCheckpoints")
        return [record_of(CheckpointEntry, entry) for entry in listing.checkpoints]

    async def drop_checkpoint_name(self, name: str) -> None:
        """Lets a named checkpoint be evicted like any other."""
        await self._call("Checkpoint", drop_names=[name])

    async def restore(self, checkpoint: int | str = 0) -> None:
        """Ends the sandbox's processes and puts its files back, by default to the latest."""
        await self._call("Restore", **_checkpoint_fields(checkpoint))

    async def fork(self, key: str | None = None, *, checkpoint: int | str = 0,
                   copy: bool = False) -> "AsyncSandbox":
        """Makes a sandbox with this one's settings, and its files of now or of a checkpoint."""
        fork = AsyncSandbox(self._caller, key, self._settings)
        await self._call("Fork", new_sandbox=fork.key, copy=copy, **_checkpoint_fields(checkpoint))
        fork._is_acquired = True
        return fork

    async def commit(self, name: str) -> str:
        """Saves the sandbox's files as an image. Returns NAME@sha256:DIGEST."""
        return await make_image(self._caller, "Sandboxes/Commit",
                                {"sandbox": self.key, "name": name})

    async def stop(self, *, kill: bool = False) -> None:
        """Ends the sandbox's processes. Its files stay, and the next call resumes it. Under gVisor
        the processes are saved and resumed too, unless `kill` is set."""
        await self._call("Stop", kill=kill)

    async def release(self) -> None:
        """Removes the sandbox, if there is one, with its files and checkpoints."""
        self._is_acquired = False
        try:
            await self._caller.call("Sandboxes/Release", sandbox=self.key)
        except NotFoundError:
            pass


def _checkpoint_fields(checkpoint: int | str) -> dict[str, Any]:
    return {"name" if isinstance(checkpoint, str) else "checkpoint": checkpoint}


def _listing_of(listing: Any, folder: str) -> Listing:
    return record_of(Listing, listing, entries=[
        record_of(FileEntry, entry, path=posixpath.join(folder, entry.path))
        for entry in listing.entries])
