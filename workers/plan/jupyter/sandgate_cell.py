"""Follows one cell through its kernel, and enforces its limits."""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import time
from typing import Any

from sandgate_kernel import READ_BYTES, TICK_SECONDS, Kernel, KernelGone, Message
from sandgate_report import COLOUR, Report, display_of, write_all
from sandgate_setters import SETTERS, Changes

# packet.h puts this many bytes before each packet.
PACKET_HEADER_BYTES = 8
QUIET_SECONDS = 0.05
REPLY_SECONDS = 2
# A kernel that has not finished a cell after this many interrupts, one each second, is ended.
INTERRUPTS_MAX = 10
END_OF_INPUT = "\x04"
ERROR_LINE = re.compile(r"^(?:Uncaught )?(\w*(?:Error|Exception))(?: \[\w+\])?: (.*)$", re.M)


class Cell:
    """Runs one cell. If its job hangs up or it reaches a limit, the kernel is interrupted."""

    def __init__(self, kernel: Kernel, job: socket.socket, fds: list[int], message: bytes) -> None:
        folder, *added, request = message[PACKET_HEADER_BYTES:].split(b"\0")
        self.kernel, self.job, self.folder = kernel, job, os.fsdecode(folder)
        self.stdin, stdout, stderr, report = fds
        self.streams = {"stdout": stdout, "stderr": stderr}
        self.request = json.loads(request)
        self.variables: list[str] = [*map(os.fsdecode, added), *self.request["env"]]
        self.report = Report(report, self.request["report_bytes"])
        self.output_room: int = self.request["output_bytes"]
        self.excess: tuple[str, bytes] | None = None
        self.cpu_before_ms = self.cpu_ms()
        self.input = b""
        self.input_has_ended = False
        self.wants_input = False
        self.interrupts: list[float] = []
        self.needs_waking = False
        self.has_hung_up = False
        self.asks_to_exit = bool(self.request["ends"])
        self.was_aborted = False
        self.has_failed = False
        self.stderr_end = ""
        self.output_at = 0.0
        self.idle_at = 0.0
        self.shown_error: Message | None = None
        self.error_is_from_reply = False
        self.awaited: set[str] = set()

    def cpu_ms(self) -> int:
        """Looking at every process takes time, so that is done only for a cell with a limit."""
        return self.kernel.cpu_ms(with_running_children=self.request["cpu_ms"] > 0)

    def run(self) -> None:
        if self.settings_apply() and self.request["code"]:
            self.execute(self.request["code"], silent=False)
        self.report.finish(max(self.cpu_ms() - self.cpu_before_ms, 0),
                           self.kernel.memory_peak_kib())
        self.answer(1 if self.report.exception else 0)
        if self.asks_to_exit:
            raise KernelGone

    def answer(self, exit_code: int) -> None:
        self.excess_write()
        with contextlib.suppress(OSError):
            self.job.send(bytes([exit_code]))

    def settings_apply(self) -> bool:
        """Gives the kernel the job's folder, and the variables that the previous job lacked."""
        given = dict(variable.split("=", 1) for variable in self.variables)
        changed: Changes = dict(given.items() - self.kernel.variables.items())
        if self.request["resets"]:
            changed.update(dict.fromkeys(self.kernel.variables.keys() - given.keys()))
        folder = self.folder if self.request["moves"] else ""
        if (changed or folder) and self.kernel.language not in SETTERS:
            problem = f"The {self.kernel.language} kernel cannot be given 'cwd' or a new 'env'."
            self.report.set_exception("NotSupported", problem, [problem, "Set them in the code."])
        elif changed or folder:
            self.execute(SETTERS[self.kernel.language](folder or ".", changed), silent=True)
        if self.report.exception or self.interrupts:
            return False
        self.kernel.variables = given
        return True

    def execute(self, code: str, *, silent: bool) -> None:
        """Some kernels refuse all requests for a moment after an error, so it may be sent again."""
        self.request_follow(code, silent)
        while self.was_aborted and not self.interrupts:
            time.sleep(TICK_SECONDS / 4)
            self.check()
            self.request_follow(code, silent)
        if self.has_failed:
            self.exception_report()
        else:
            self.shown_error_print()

    def shown_error_print(self) -> None:
        """An error that the cell has shown, and then carried on from, is only output."""
        if self.shown_error is not None:
            text = COLOUR.sub("", "\n".join([*self.shown_error["traceback"], ""]))
            self.output_write("stderr", text.encode(errors="replace"))

    def exception_report(self) -> None:
        error = self.shown_error
        if error is not None:
            self.report.set_exception(error["ename"], error["evalue"], error["traceback"])
            return
        # Some kernels only print an exception.
        text = COLOUR.sub("", self.stderr_end).strip()
        found = ERROR_LINE.findall(text) or [("Error", text.rpartition("\n")[2])]
        name, value = found[-1]
        self.report.set_exception(name, value, [text])

    def request_follow(self, code: str, silent: bool) -> None:
        request_id = self.kernel.send(
            "execute_request", code=code, silent=silent, store_history=not silent,
            user_expressions={}, allow_stdin=True, stop_on_error=False)
        # An interrupt can keep a kernel from replying, but never from becoming idle.
        self.awaited = {"idle", "reply"}
        check_at = time.monotonic() + TICK_SECONDS
        while not self.is_over():
            ready = self.kernel.wait(TICK_SECONDS if self.awaited else QUIET_SECONDS)
            self.output_relay(ready)
            for message in self.kernel.receive(ready, drops_output=bool(self.interrupts)):
                if message["parent_header"].get("msg_id") == request_id:
                    self.take(message["msg_type"], message["content"], silent)
            if self.wants_input:
                self.input_advance(ready)
            self.has_hung_up |= self.job.fileno() in ready
            self.kernel.watch(self.job.fileno(), not self.has_hung_up)
            if self.job.fileno() in ready or time.monotonic() >= check_at:
                check_at = time.monotonic() + TICK_SECONDS
                self.check()
        self.output_relay(self.kernel.outputs)

    def is_over(self) -> bool:
        """Some kernels report that they are idle while they are still sending the cell's output."""
        if self.interrupts:
            return "idle" not in self.awaited
        return not self.awaited and (bool(self.report.limit) or self.has_hung_up or
                                     time.monotonic() > self.output_at + QUIET_SECONDS)

    def output_relay(self, ready: Any) -> None:
        for output, stream in zip(self.kernel.outputs, self.streams):
            if output in ready:
                self.output_write(stream, self.kernel.read(output))

    def output_write(self, stream: str, data: bytes) -> None:
        """The first byte past the limit ends the job. Earlier displays may still be on their way,
        so that byte is held back while the kernel is interrupted."""
        room = self.output_room
        write_all(self.streams[stream], data[:room])
        self.output_room -= min(len(data), room)
        if len(data) > room and self.excess is None:
            self.excess = stream, data[room:room + 1]
            self.report.limit = self.report.limit or "output_limit"

    def excess_write(self) -> None:
        if self.excess is not None:
            write_all(self.streams[self.excess[0]], self.excess[1])

    def take(self, kind: str, content: Message, silent: bool) -> None:
        report, display_id = self.report, (content.get("transient") or {}).get("display_id")
        if kind == "status" and content["execution_state"] == "idle":
            self.awaited.discard("idle")
            self.idle_at = time.monotonic()
            # Deno can send a cell's value after this.
            if self.kernel.name == "deno" and not silent and not report.value:
                self.output_at = self.idle_at
        elif kind == "execute_reply":
            self.reply_take(content)
        elif kind == "error":
            # The reply has a socket of its own, so it can overtake the message about its error.
            if not self.error_is_from_reply:
                self.shown_error_print()
            self.shown_error, self.error_is_from_reply = content, False
        elif silent:
            return
        elif kind == "stream":
            self.output_at = time.monotonic()
            if content["name"] == "stderr":
                self.stderr_end = (self.stderr_end + content["text"])[-READ_BYTES:]
            self.output_write(content["name"], content["text"].encode(errors="replace"))
        elif kind == "execute_result":
            report.set_value(display_of(content["data"]))
        elif kind == "display_data":
            report.add(display_of(content["data"]), display_id)
        elif kind == "update_display_data":
            report.update(display_of(content["data"]), display_id)
        elif kind == "clear_output":
            report.clears_at_next = True
            if not content["wait"]:
                report.rewrite([])
        elif kind == "input_request":
            self.output_write("stdout", content["prompt"].encode(errors="replace"))
            self.wants_input = True

    def reply_take(self, content: Message) -> None:
        self.awaited.discard("reply")
        self.report.execution_count = content.get("execution_count") or 0
        self.was_aborted = content["status"].startswith("abort")
        self.has_failed = content["status"] == "error"
        if content.get("ename") and self.shown_error is None:
            self.shown_error = {"evalue": "", "traceback": [], **content}
            self.error_is_from_reply = True
        for payload in content.get("payload") or []:
            if payload["source"] == "page":
                self.report.add(display_of(payload["data"]))
            self.asks_to_exit |= payload["source"] == "ask_exit" and not payload["keepkernel"]

    def input_advance(self, ready: dict[Any, int]) -> None:
        """Answers input() with the next line of the job's standard input, once that has come."""
        if self.stdin in ready:
            data = os.read(self.stdin, READ_BYTES)
            self.input, self.input_has_ended = self.input + data, not data
        self.wants_input = b"\n" not in self.input and not self.input_has_ended
        self.kernel.watch(self.stdin, self.wants_input)
        if not self.wants_input:
            line, newline, self.input = self.input.partition(b"\n")
            text = line.rstrip(b"\r").decode(errors="replace") if line or newline else END_OF_INPUT
            self.kernel.session.send(self.kernel.stdin, "input_reply", {"value": text})

    def check(self) -> None:
        status = self.kernel.process.poll()
        if status is not None:
            self.output_relay(self.kernel.outputs)
            self.answer(128 - status if status < 0 else status or 1)
            raise KernelGone
        if self.awaited == {"reply"} and time.monotonic() > self.idle_at + REPLY_SECONDS:
            problem = "The kernel could not send its reply. An exception may not have been text."
            self.reply_take({"status": "error", "ename": "NoReply", "evalue": problem,
                             "traceback": [problem]})
        if 0 < self.request["cpu_ms"] < self.cpu_ms() - self.cpu_before_ms:
            self.report.limit = self.report.limit or "cpu_limit"
        is_due = not self.interrupts or time.monotonic() >= self.interrupts[-1] + 1
        if (self.has_hung_up or self.report.limit) and is_due:
            if len(self.interrupts) == INTERRUPTS_MAX:
                self.report.finish(0, 0)
                raise KernelGone
            if self.interrupts:
                self.excess_write()
            self.interrupts.append(time.monotonic())
            self.kernel.manager.interrupt_kernel()
            self.needs_waking = True
        elif self.needs_waking:
            # A cell that awaits is interrupted only when something next wakes IPython's event loop.
            # That is done once for each interrupt, since the next cell has to wait for the replies.
            self.needs_waking = False
            self.kernel.send("kernel_info_request")
