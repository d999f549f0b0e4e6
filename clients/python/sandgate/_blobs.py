"""Sends the files of cases to the broker as blobs, once for all of the jobs that name them."""

import codecs
import dataclasses
import functools
import hashlib
import os
import time
from pathlib import Path

from sandgate._caller import Caller
from sandgate._errors import invalid

_CHUNK_BYTES = 960 * 1024
_BLOB_BYTES_MAX = 256 * 1024 * 1024
_DIGESTS_KEPT = 65536
# The broker keeps an unused blob for at least an hour, so this is safely shorter.
_TRUSTED_SECONDS = 600


@dataclasses.dataclass(frozen=True)
class Blob:
    path: str
    digest: str
    size: int


def _content_of(path: str) -> bytes:
    return Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)


@functools.lru_cache(_DIGESTS_KEPT)
def _describe(path: str, *version: int) -> Blob:
    """`version` changes whenever the file does, so a changed file is read again."""
    content = _content_of(path)
    return Blob(path, hashlib.sha256(content).hexdigest(), len(content))


def blob_of(path: str | os.PathLike[str]) -> Blob:
    path = os.path.abspath(path)
    try:
        status = os.stat(path)
        if status.st_size > _BLOB_BYTES_MAX:
            raise invalid(path, "is larger than 256 MiB", "Split the case")
        return _describe(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError as error:
        raise invalid(path, f"cannot be read ({error.strerror})", "Check the path") from error


async def _put(caller: Caller, blob: Blob) -> None:
    fields = {"digest": blob.digest, "size": blob.size}
    answer = await caller.call("Jobs/PutBlob", **fields)
    content = b"" if answer.closed else _content_of(blob.path)
    while not answer.closed:
        offset = answer.next_offset
        if len(content) != blob.size:
            raise invalid(blob.path, "changed while it was being sent", "Run the job again")
        answer = await caller.call("Jobs/PutBlob", **fields, offset=offset,
                                   data=content[offset:offset + _CHUNK_BYTES])


async def send_blobs(caller: Caller, blobs: list[Blob]) -> None:
    """Jobs that need the same blob at the same time wait for one transfer."""
    runtime, transfers = caller.link.runtime, caller.blob_transfers
    for blob in blobs:
        key = (repr(caller.person), blob.digest)
        with caller.blob_lock:
            started, task = transfers.get(key, (0.0, None))
            if task is None or (task.done() and time.monotonic() - started > _TRUSTED_SECONDS):
                if len(transfers) >= _DIGESTS_KEPT:
                    transfers.clear()
                task = runtime.spawn(_put(caller, blob))
                transfers[key] = (time.monotonic(), task)
        while not task.done():
            await runtime.wait_for_any([task])
        try:
            task.result()
        except BaseException:
            transfers.pop(key, None)
            raise
