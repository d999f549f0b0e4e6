"""A sandbox provider for DeerFlow: `sandbox.use: sandgate.deerflow:SandgateProvider`."""

import collections
import dataclasses
import functools
import hashlib
import json
import logging
import re
import threading
import uuid
from pathlib import Path

from deerflow.config import get_app_config
from deerflow.config.paths import get_paths
from deerflow.sandbox.sandbox_provider import SandboxProvider

from sandgate import Client, FileEntry, SandgateError, View
from sandgate._deerflow_sandbox import DATA_VIEW, FILE_BYTES_MAX, STORED_ROOT, SandgateSandbox
from sandgate._deerflow_skills import FOLDER_NAME, copy_skills

__all__ = ["SandgateProvider", "SandgateSandbox"]

_REMEMBERED_MAX = 4096
_OUTPUTS = f"{STORED_ROOT}/outputs"
_OUTPUTS_BYTES_MAX = 512 * 1024 * 1024

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class _Lease:
    sandbox: SandgateSandbox
    thread_id: str | None
    user_id: str | None


class SandgateProvider(SandboxProvider):
    """Gives each user and thread a held sandbox. The SANDGATE_* variables name the broker.

    The sandboxes outlive this process. The broker stops and removes those that go unused.
    """

    def __init__(self) -> None:
        self._settings = get_app_config().sandbox
        self._skills_view = _skills_view_at(get_app_config().skills.container_path)
        for key in ("mounts", "image"):
            if getattr(self._settings, key):
                _log.warning("Sandgate does not support 'sandbox.%s'. Set it in the profile.", key)
        self._client = Client()
        self._leases: collections.OrderedDict[str, _Lease] = collections.OrderedDict()
        self._lock = threading.Lock()

    def acquire(self, thread_id: str | None = None, *, user_id: str | None = None) -> str:
        """A denial does not raise, and so does not end the run: each tool reports it instead."""
        client = self._client
        if user_id and getattr(self._settings, "delegate", False):
            client = client.on_behalf_of(user_id, channel="deerflow")
        key = _key_of(thread_id, user_id) if thread_id else uuid.uuid4().hex
        skills = self._skills_view
        sandbox = SandgateSandbox(
            functools.partial(client.sandbox, key, views=[DATA_VIEW, *([skills] if skills else [])],
                              profile=getattr(self._settings, "profile", None) or ""),
            lambda held: copy_skills(held, user_id) if skills else None,
            env=dict(self._settings.environment), timeout=self._settings.bash_command_timeout)
        sandbox.held.acquire()
        with self._lock:
            self._leases[key] = _Lease(sandbox, thread_id, user_id)
            self._leases.move_to_end(key)
            if len(self._leases) > _REMEMBERED_MAX:
                self._leases.popitem(last=False)
        return key

    def get(self, sandbox_id: str) -> SandgateSandbox | None:
        with self._lock:
            lease = self._leases.get(sandbox_id)
        return None if lease is None else lease.sandbox

    def release(self, sandbox_id: str) -> None:
        """A thread's sandbox stays for its next turn, and its outputs are copied to DeerFlow."""
        with self._lock:
            lease = self._leases.get(sandbox_id)
            if lease is not None and not lease.thread_id:
                del self._leases[sandbox_id]
        if lease is None or lease.sandbox.held.denial is not None:
            return
        try:
            if not lease.thread_id:
                lease.sandbox.held.release()
            elif lease.sandbox.is_prepared:
                folder = get_paths().sandbox_outputs_dir(lease.thread_id, user_id=lease.user_id)
                _copy_outputs(lease.sandbox, folder)
        except (SandgateError, OSError) as error:
            _log.warning("Cannot give back the sandbox %s: %s", sandbox_id, error)
        lease.sandbox.end_turn()

    def reset(self) -> None:
        with self._lock:
            self._leases.clear()

    def shutdown(self) -> None:
        with self._lock:
            threadless = [key for key, lease in self._leases.items() if not lease.thread_id]
        for key in threadless:
            self.release(key)
        self.reset()
        self._client.close()


def _skills_view_at(path: str) -> View | None:
    match = re.fullmatch(r"/mnt/([\w.-]+)/?", path, re.ASCII)
    if match is None:
        _log.warning("Sandboxes get no skills, because Sandgate supports only a "
                     "'skills.container_path' like /mnt/skills, and not %r.", path)
        return None
    return View(match[1], FOLDER_NAME, read_only=True, local_locks=True)


def _key_of(thread_id: str, user_id: str | None) -> str:
    return "deerflow-" + hashlib.sha256(json.dumps([user_id, thread_id]).encode()).hexdigest()[:32]


def _copy_outputs(sandbox: SandgateSandbox, folder: Path) -> None:
    """DeerFlow serves a thread's results from a folder on its own host."""
    listing = sandbox.held.list_dir(_OUTPUTS, depth=64)
    if listing.truncated:
        _log.warning("The sandbox %s has too many outputs to copy them all", sandbox.id)
    room = _OUTPUTS_BYTES_MAX
    for entry in listing.entries:
        try:
            if entry.kind == "file":
                room -= _copy_output(sandbox, entry, folder, min(room, FILE_BYTES_MAX))
        except OSError as error:
            _log.warning("Cannot copy %r from the sandbox %s: %s", entry.path, sandbox.id, error)


def _copy_output(sandbox: SandgateSandbox, entry: FileEntry, folder: Path, max_bytes: int) -> int:
    # The listing was made inside the sandbox, so its paths are not trusted.
    target = (folder / entry.path).resolve()
    if not target.is_relative_to(folder.resolve()):
        raise PermissionError("it would lie outside the thread's outputs")
    if entry.size > max_bytes:
        raise OSError(f"there is room for only {max_bytes} bytes")
    content = sandbox.held.read_bytes(f"{_OUTPUTS}/{entry.path}", max_bytes=max_bytes)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
    return len(content)
