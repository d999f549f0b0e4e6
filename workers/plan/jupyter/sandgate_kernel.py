"""Starts a Jupyter kernel, and exchanges messages with it."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from typing import Any, Dict

READ_BYTES = 65536
TICK_SECONDS = 0.1
MESSAGES_AT_ONCE = 1000
# A kernel that has no socket for input delays its start by this much.
INPUT_CONNECT_MS = 5000
# A kernel answers every probe before it runs the first cell, and that time counts against the
# cell's limits. So a probe that has no reply yet is repeated only after this long.
PROBE_REPEAT_SECONDS = 5

# IPython runs this first. It then writes straight to its descriptors, so its output is exact, and
# stays in order with that of its subprocesses. It would hang if a cell left a stream closed.
IPYTHON_START = """
import io, sys
def open_streams(only_closed=True):
    for fd, name in enumerate(["stdout", "stderr"], 1):
        try:
            is_closed = getattr(sys, name).closed
        except ValueError:
            is_closed = True
        except AttributeError:
            is_closed = not hasattr(getattr(sys, name), "flush")
        if is_closed or not only_closed:
            setattr(sys, name, io.TextIOWrapper(open(fd, "wb", 0, closefd=False), "utf-8",
                                                "backslashreplace", write_through=True))
open_streams(only_closed=False)
show = shell._showtraceback
shell._showtraceback = lambda *arguments: (open_streams(), show(*arguments))[1]
shell.events.register("post_execute", lambda: open_streams())
"""
IPYTHON_OPTIONS = [
    "--HistoryManager.enabled=False", "--IPKernelApp.capture_fd_output=False",
    f"--IPKernelApp.code_to_run=exec({IPYTHON_START!r}, dict(shell=get_ipython()))"]

Message = Dict[str, Any]


class Kernel:
    """Holds the kernel's process and channels. `outputs` are its standard output and error."""

    def __init__(self, name: str, folder: str) -> None:
        import zmq
        from jupyter_client.manager import KernelManager

        self.manager: Any = KernelManager(kernel_name=name, connection_file=f"{folder}/kernel.json")
        self.name = name
        self.language = self.manager.kernel_spec.language.lower()
        self.variables = dict(os.environ)
        is_ipython = "ipykernel_launcher" in self.manager.kernel_spec.argv
        # Deno can be interrupted by a message, though it does not say so, and dies of a signal.
        if name == "deno":
            self.manager.kernel_spec.interrupt_mode = "message"
        self.outputs, ends = zip(os.pipe(), os.pipe())
        own = {} if os.path.isdir(os.path.expanduser("~/.ipython")) else {"IPYTHONDIR": folder}
        self.manager.start_kernel(stdout=ends[0], stderr=ends[1], env={**own, **os.environ},
                                  extra_arguments=IPYTHON_OPTIONS if is_ipython else [])
        for fd in ends:
            os.close(fd)
        for fd in self.outputs:
            os.set_blocking(fd, False)
        # Jupyter's client had no provisioners before version 7.
        provisioner = getattr(self.manager, "provisioner", None)
        self.process = provisioner.process if provisioner else self.manager.kernel
        # With a bound on the queue, ZeroMQ would silently drop output that we are slow to read.
        self.manager.context.setsockopt(zmq.RCVHWM, 0)
        self.session = self.manager.session
        self.shell = self.manager.connect_shell(identity=self.session.bsession)
        self.iopub = self.manager.connect_iopub()
        # With this option, the next socket is writable only once it has connected.
        self.manager.context.setsockopt(zmq.IMMEDIATE, 1)
        self.stdin = self.manager.connect_stdin(identity=self.session.bsession)
        self.manager.context.setsockopt(zmq.IMMEDIATE, 0)
        self.poller = zmq.Poller()
        for source in (self.iopub, self.shell, self.stdin, *self.outputs):
            self.watch(source, True)

    def watch(self, source: Any, is_wanted: bool) -> None:
        self.poller.register(source, select.POLLIN if is_wanted else 0)

    def wait(self, seconds: float) -> dict[Any, int]:
        return dict(self.poller.poll(int(seconds * 1000)))

    def send(self, kind: str, **content: Any) -> str:
        return str(self.session.send(self.shell, kind, content)["header"]["msg_id"])

    def receive(self, ready: dict[Any, int], *, drops_output: bool = False) -> list[Message]:
        """Output that is dropped is not decoded, so that a flood of it passes quickly."""
        messages = []
        for channel in filter(ready.__contains__, (self.iopub, self.shell, self.stdin)):
            for _ in range(MESSAGES_AT_ONCE if drops_output else 1):
                frames = self.session.feed_identities(channel.recv_multipart())[1]
                if not drops_output or b'"stream"' not in frames[1]:
                    messages.append(self.session.deserialize(frames))
                if drops_output and not channel.poll(0):
                    break
        return messages

    def read(self, output: int) -> bytes:
        """A pipe holds less than this asks for, so one read takes all that has been written."""
        try:
            data = os.read(output, 16 * READ_BYTES)
        except BlockingIOError:
            return b""
        self.watch(output, data != b"")
        return data

    def await_start(self) -> bytes | None:
        """Returns None when the kernel is ready, or else what it wrote before it died."""
        import zmq

        said = b""
        probe_at = 0.0
        while self.process.poll() is None:
            if time.monotonic() >= probe_at:
                self.send("kernel_info_request")
                probe_at = time.monotonic() + PROBE_REPEAT_SECONDS
            ready = self.wait(TICK_SECONDS)
            said = (said + b"".join(map(self.read, self.outputs)))[-READ_BYTES:]
            kinds = {message["msg_type"] for message in self.receive(ready)}
            if "kernel_info_reply" in kinds:
                probe_at = time.monotonic() + TICK_SECONDS / 2
            # What the kernel publishes is lost until our subscription has reached it.
            if "status" in kinds:
                # So is a request for input, until that socket has connected too.
                self.stdin.poll(INPUT_CONNECT_MS, zmq.POLLOUT)
                return None
        return said + b"".join(map(self.read, self.outputs))

    def cpu_ms(self, *, with_running_children: bool) -> int:
        """Returns the processor time of the kernel, and of the children that it has waited for."""
        ticks = 0
        for name in os.listdir("/proc") if with_running_children else [str(self.process.pid)]:
            with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
                parts = file.read().rpartition(b")")[2].split()
                if name.isdigit() and parts[3:4] == [b"%d" % self.process.pid]:
                    ticks += sum(map(int, parts[11:15]))
        return ticks * 1000 // os.sysconf("SC_CLK_TCK")

    def memory_peak_kib(self) -> int:
        with open(f"/proc/{self.process.pid}/status", "rb") as file:
            return int((file.read().partition(b"VmHWM:")[2].split(maxsplit=1) or [b"0"])[0])

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


class KernelGone(Exception):
    """The kernel has died, has been asked to exit, or does not heed interrupts."""
