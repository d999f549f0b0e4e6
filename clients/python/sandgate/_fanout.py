"""Runs many jobs at once, and gives their results in the jobs' order."""

import collections
import dataclasses
from collections.abc import AsyncGenerator, Iterable

from sandgate._answers import Result
from sandgate._caller import Caller
from sandgate._errors import DeniedError, SandgateError, UnauthenticatedError, invalid
from sandgate._job import Job
from sandgate._submission import Submission
from sandgate._retry import UNREACHABLE
from sandgate._runtime import Task
from sandgate._stream import AsyncStream

# This many results for each running job may wait for an earlier, slower job.
_WAITING_PER_JOB = 16


class _Fanout:
    def __init__(self, caller: Caller, jobs: Iterable[Job], concurrency: int) -> None:
        self._caller = caller
        self._runtime = caller.link.runtime
        self._jobs = iter(jobs)
        self._concurrency = concurrency
        self._in_order: collections.deque[Task[Result]] = collections.deque()
        self._running: list[Task[Result]] = []
        self._streams: set[AsyncStream] = set()
        self._is_closed = False

    async def next(self) -> Result | None:
        while True:
            self._top_up()
            if not self._in_order:
                return None
            if self._in_order[0].done():
                return self._in_order.popleft().result()
            await self._runtime.wait_for_any(self._running)

    def _top_up(self) -> None:
        self._running = [task for task in self._running if not task.done()]
        room = min(self._concurrency - len(self._running),
                   self._concurrency * _WAITING_PER_JOB - len(self._in_order))
        for _, job in zip(range(room), self._jobs):
            if not isinstance(job, Job):
                raise invalid("jobs", f"holds a {type(job).__name__}", "Give it sandgate.Job")
            task = self._runtime.spawn(self._run(job))
            self._running.append(task)
            self._in_order.append(task)

    async def _run(self, job: Job) -> Result:
        """Runs one job. A refusal becomes its result, unless every other job would get it too."""
        try:
            return await self._follow(dataclasses.replace(job, priority=job.priority or "batch"))
        except SandgateError as error:
            if isinstance(error, UnauthenticatedError) or error.code == UNREACHABLE:
                raise
            return Result(verdict="denied" if isinstance(error, DeniedError) else "error",
                          id=job.id, labels=job.labels or {}, error=error)

    async def _follow(self, job: Job) -> Result:
        stream = AsyncStream(self._caller, Submission(job))
        self._streams.add(stream)
        try:
            if self._is_closed:
                await stream.close()
            async with stream:
                return await stream.result()
        finally:
            self._streams.discard(stream)

    async def close(self) -> None:
        self._is_closed = True
        for stream in list(self._streams):
            await stream.close()
        while running := [task for task in self._running if not task.done()]:
            await self._runtime.wait_for_any(running)


async def fan_out(caller: Caller, jobs: Iterable[Job],
                  concurrency: int) -> AsyncGenerator[Result, None]:
    if concurrency < 1:
        raise invalid("concurrency", "is less than 1", "Give how many jobs may be in flight")
    fanout = _Fanout(caller, jobs, concurrency)
    try:
        while (result := await fanout.next()) is not None:
            yield result
    finally:
        await caller.link.runtime.shield(fanout.close())
