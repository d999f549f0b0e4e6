"""A sandbox that keeps its files and processes between jobs."""

import dataclasses
import errno
import os
import uuid
from typing import Any

from sandgate._answers import FileEntry, GrepMatch, Listing, Matches, Result, Upload, record_of
from sandgate._caller import Caller
from sandgate._errors import DeniedError, NotFoundError, SandgateError, error_in
from sandgate._job import Job, takes_fields_of
from sandgate._parcel import Parcel, bytes_of
from sandgate._stream import AsyncStream, submit

_PIECE_BYTES = 4 * 1024 * 1024


class AsyncSandbox:
    """From `sandbox()` on a client. Paths are relative to /sandbox, or absolute.

    A file call that fails raises the OSError that it would on a local file.
    """

    def __init__(self, caller: Caller, key: str | None, settings: dict[str, Any]) -> None:
        self.key = uuid.uuid4().hex if key is None else key
        self.denial: DeniedError | None = None
        """Why the last try to acquire the sandbox was denied, if it was."""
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
        """Any other call would make the sandbox too, but without its settings."""
        if self._is_acquired:
            return
        try:
            await self._caller.call("Sandboxes/Acquire", sandbox=self.key, **self._settings)
        except DeniedError as denial:
            self.denial = denial
            raise
        self.denial = None
        self._is_acquired = True

    async def _call(self, name: str, /, **fields: Any) -> Any:
        await self._require()
        try:
            return await self._caller.call(f"Sandboxes/{name}", sandbox=self.key, **fields)
        except SandgateError as error:
            if error.code != "sandbox.file_failed" or not error.error_number:
                raise
            number = error.error_number
            raise OSError(number, os.strerror(number), fields.get("path")) from error

    def _parcel_of(self, job: Job) -> Parcel:
        return Parcel(dataclasses.replace(job, sandbox=self.key))

    @takes_fields_of(Job)
    async def run(self, job: Job) -> Result:
        """Runs a job in the sandbox. It takes the fields of Job."""
        stream = AsyncStream(self._caller, self._parcel_of(job), prepare=self._require)
        async with stream:
            return await stream.result()

    @takes_fields_of(Job)
    def stream(self, job: Job) -> AsyncStream:
        """Runs a job in the sandbox, and gives its output as it comes."""
        return AsyncStream(self._caller, self._parcel_of(job), prepare=self._require)

    @takes_fields_of(Job)
    async def submit(self, job: Job) -> str:
        """Starts a job that outlives the client, and gives its id. A server wants `background`."""
        await self._require()
        return await submit(self._caller, self._parcel_of(job))

    async def read_bytes(self, path: str, *, start_line: int = 0, line_count: int = 0,
                         max_bytes: int = 1024 ** 3) -> bytes:
        """The file, or some of its lines, counting from 1. Past `max_bytes` it raises EFBIG."""
        data, offset = bytearray(), 0
        while True:
            piece = await self._call(
                "ReadFile", path=path, offset=offset, start_line=start_line, line_count=line_count,
                max_bytes=min(_PIECE_BYTES, max_bytes - len(data) + 1))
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
        """The same, decoded as UTF-8. Line ends stay as they are."""
        data = await self.read_bytes(path, start_line=start_line, line_count=line_count,
                                     max_bytes=max_bytes)
        return data.decode(errors=errors)

    async def write_file(self, path: str, content: str | bytes, *, append: bool = False,
                         mode: int = 0) -> None:
        """Makes missing folders too. Large content is appended piece by piece."""
        data = bytes_of(content, "content")
        for start in range(0, max(len(data), 1), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            # Until the last piece, the file's owner must be able to write.
            piece_mode = mode | 0o200 if mode and end < len(data) else mode
            await self._call("WriteFile", path=path, content_bytes=data[start:end],
                             append=append or start > 0, mode=piece_mode)

    async def edit_file(self, path: str, old_text: str, new_text: str, *,
                        replace_all: bool = False) -> int:
        """Replaces text that occurs once, or with `replace_all` everywhere. Gives how often."""
        change = await self._call("EditFile", path=path, old_text=old_text, new_text=new_text,
                                  replace_all=replace_all)
        return int(change.replacements)

    async def remove_file(self, path: str, *, recursive: bool = False) -> None:
        await self._call("RemoveFile", path=path, recursive=recursive)

    async def list_dir(self, path: str = "", *, depth: int = 1) -> Listing:
        return _listing_of(await self._call("ListDir", path=path, depth=depth))

    async def glob(self, pattern: str, path: str = "") -> Listing:
        """As in a shell, and "**" stands for any number of folders."""
        return _listing_of(await self._call("Glob", path=path, pattern=pattern))

    async def grep(self, pattern: str, path: str = "", *, literal: bool = False,
                   ignore_case: bool = False, glob: str = "") -> Matches:
        """Searches a file or a folder for a POSIX extended regular expression."""
        found = await self._call("Grep", path=path, pattern=pattern, literal=literal,
                                 ignore_case=ignore_case, glob=glob)
        return record_of(Matches, found,
                         matches=[record_of(GrepMatch, match) for match in found.matches])

    async def upload(self, path: str, content: str | bytes) -> Upload:
        """Leaves a file at the broker, even for a caller who is denied the sandbox."""
        await self.acquire()
        answer = await self._caller.call("Sandboxes/Upload", sandbox=self.key, path=path,
                                         content_bytes=bytes_of(content, "content"))
        return record_of(Upload, answer, reason=error_in(answer, "reason"))

    async def checkpoint(self) -> int:
        """Saves /sandbox, and gives the number to restore it by."""
        return int((await self._call("Checkpoint")).checkpoint)

    async def restore(self, checkpoint: int = 0) -> None:
        """Ends the sandbox's processes and puts its files back, by default to the latest."""
        await self._call("Restore", checkpoint=checkpoint)

    async def fork(self, key: str | None = None, *, checkpoint: int = 0) -> "AsyncSandbox":
        """A new sandbox with this one's settings and files, as they are or were at a checkpoint."""
        fork = AsyncSandbox(self._caller, key, self._settings)
        await self._call("Fork", new_sandbox=fork.key, checkpoint=checkpoint)
        fork._is_acquired = True
        return fork

    async def stop(self) -> None:
        """Ends the sandbox's processes. Its files stay, and the next call resumes it."""
        await self._call("Stop")

    async def release(self) -> None:
        """Removes the sandbox, if there is one, with its files and checkpoints."""
        self._is_acquired = False
        try:
            await self._caller.call("Sandboxes/Release", sandbox=self.key)
        except NotFoundError:
            pass


def _listing_of(listing: Any) -> Listing:
    return record_of(Listing, listing,
                     entries=[record_of(FileEntry, entry) for entry in listing.entries])
