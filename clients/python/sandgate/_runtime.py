"""Holds everything that differs between the blocking client and the asyncio client.

The rest of the package is written once, as coroutines that wait only through a Runtime. Under
Threads they block instead of suspending, so `finish` can run them with no event loop.
"""

import abc
import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Collection, Coroutine
from typing import Any, Protocol, TypeVar

import grpc

Value = TypeVar("Value")
Outcome = TypeVar("Outcome", covariant=True)


class Task(Protocol[Outcome]):
    def done(self) -> bool: ...

    def result(self) -> Outcome: ...


class Runtime(abc.ABC):
    channels: Any
    """This is the gRPC module that opens channels: grpc or grpc.aio."""

    @abc.abstractmethod
    async def resolve(self, returned: Any) -> Any:
        """Returns the result of a gRPC method, and awaits it first under asyncio."""

    @abc.abstractmethod
    async def receive(self, call: Any) -> bytes | None:
        """Returns a streaming call's next message, or None at its end."""

    @abc.abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abc.abstractmethod
    def spawn(self, work: Coroutine[Any, Any, Value]) -> Task[Value]: ...

    @abc.abstractmethod
    async def wait_for_any(self, tasks: Collection[Any]) -> None: ...

    @abc.abstractmethod
    async def shield(self, work: Coroutine[Any, Any, Value]) -> Value:
        """Does the work, which goes on even if the caller's task is cancelled."""

    @abc.abstractmethod
    async def drain(self) -> None:
        """Waits a few seconds for the work that `shield` started to end."""


def finish(work: Coroutine[Any, Any, Value]) -> Value:
    """Runs a coroutine whose runtime is Threads."""
    try:
        work.send(None)
    except StopIteration as end:
        value: Value = end.value
        return value
    raise AssertionError("a blocking call tried to suspend")


class Threads(Runtime):
    channels = grpc

    async def resolve(self, returned: Any) -> Any:
        return returned

    async def receive(self, call: Any) -> bytes | None:
        return next(call, None)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, Value]) -> Task[Value]:
        future: concurrent.futures.Future[Value] = concurrent.futures.Future()

        def run() -> None:
            try:
                future.set_result(finish(work))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="sandgate", daemon=True).start()
        return future

    async def wait_for_any(self, tasks: Collection[Any]) -> None:
        concurrent.futures.wait(tasks, return_when=concurrent.futures.FIRST_COMPLETED)

    async def shield(self, work: Coroutine[Any, Any, Value]) -> Value:
        return await work

    async def drain(self) -> None:
        """Here, shielded work has ended by the time that `shield` returns."""


class Asyncio(Runtime):
    channels = grpc.aio

    _DRAIN_SECONDS = 5

    def __init__(self) -> None:
        # The loop itself keeps only weak references.
        self._tasks: set[asyncio.Task[Any]] = set()

    async def resolve(self, returned: Any) -> Any:
        return await returned

    async def receive(self, call: Any) -> bytes | None:
        message: bytes = await call.read()
        return None if message is grpc.aio.EOF else message

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, Value]) -> "asyncio.Task[Value]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        """Reads a finished task's exception, so that asyncio does not log it as unhandled."""
        self._tasks.discard(task)
        with contextlib.suppress(asyncio.CancelledError):
            task.exception()

    async def wait_for_any(self, tasks: Collection[Any]) -> None:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

    async def shield(self, work: Coroutine[Any, Any, Value]) -> Value:
        return await asyncio.shield(self.spawn(work))

    async def drain(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=self._DRAIN_SECONDS)
