"""Defines the asyncio client. The blocking client runs this same code."""

import copy
import dataclasses
import os
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from typing import Any

from sandgate._answers import Decision, Image, Principal, Result, SandboxEntry, record_of
from sandgate._caller import Caller
from sandgate._errors import NotFoundError, error_in, invalid
from sandgate._fanout import fan_out
from sandgate._images import LogHandler, context_of, make_image
from sandgate._job import File, Job, Limits, View, takes_fields_of
from sandgate._link import Link
from sandgate._submission import Submission, limits_fields
from sandgate._runtime import Asyncio, Runtime
from sandgate._sandbox import AsyncSandbox
from sandgate._stream import AsyncStream, submit


class AsyncClient:
    """A broker's client, for one event loop. It connects when it is first used.

    `address` is HOST:PORT, or several to fail over among. A `ca_file` turns TLS on. These and
    `token` default to SANDGATE_GRPC, SANDGATE_CA_FILE and SANDGATE_TOKEN. With neither an address
    nor a token, it uses this user's local broker, or starts a private one. A call that may yet
    succeed is tried again for `retry_for` seconds.
    """

    _runtime_class: type[Runtime] = Asyncio

    def __init__(self, address: str | Sequence[str] | None = None, *, token: str | None = None,
                 ca_file: str | os.PathLike[str] | None = None, retry_for: float = 30) -> None:
        self._caller = Caller(Link(self._runtime_class(), address, token, ca_file), retry_for)
        self._owns_link = True

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancels the jobs that are still being run or streamed, and disconnects."""
        if not self._owns_link:
            return
        link = self._caller.link
        try:
            for stream in list(self._caller.open_streams):
                await stream.close()
            await link.runtime.drain()
        finally:
            await link.close()

    def on_behalf_of(self, user: str, *, channel: str = "",
                     attributes: Mapping[str, str] | None = None) -> "AsyncClient":
        """Returns a client that calls for this person. It shares this client's connection."""
        delegate = copy.copy(self)
        delegate._owns_link = False
        delegate._caller = dataclasses.replace(
            self._caller, person={"user": user, "channel": channel, "attributes": attributes})
        return delegate

    @takes_fields_of(Job)
    async def run(self, job: Job) -> Result:
        """Runs a job to its end. It takes the fields of Job, and raises only for a refusal."""
        async with AsyncStream(self._caller, Submission(job)) as stream:
            return await stream.result()

    @takes_fields_of(Job)
    def stream(self, job: Job) -> AsyncStream:
        """Runs a job, and gives its output as it comes. It takes the fields of Job."""
        return AsyncStream(self._caller, Submission(job))

    def map(self, jobs: Iterable[Job], *, concurrency: int = 32) -> AsyncGenerator[Result, None]:
        """Runs jobs side by side at batch priority, and gives their results in order.

        `jobs` is read as there is room. A refused job gives a result with `error`.
        """
        return fan_out(self._caller, jobs, concurrency)

    @takes_fields_of(Job)
    async def submit(self, job: Job) -> str:
        """Starts a job that outlives the client, and gives its id. It takes the fields of Job."""
        return await submit(self._caller, Submission(job))

    def watch(self, job_id: str) -> AsyncStream:
        """Follows an existing job, from the start of its output to its result."""
        return AsyncStream(self._caller, job_id=job_id)

    async def cancel(self, job_id: str) -> None:
        await self._caller.call("Jobs/Cancel", job_id=job_id)

    def sandbox(self, key: str | None = None, *, profile: str = "", image: str = "",
                env: Mapping[str, str] | None = None, limits: Limits | None = None,
                offline: bool = False, views: Sequence[View] = (),
                isolation: str = "") -> AsyncSandbox:
        """Returns a held sandbox. One with no key is new, and its `with` block removes it."""
        settings = {"profile": profile, "image": image, "env": env, "limits": limits_fields(limits),
                    "offline": offline, "views": [vars(view) for view in views],
                    "isolation": isolation}
        return AsyncSandbox(self._caller, key, settings)

    async def attach(self, key: str) -> AsyncSandbox:
        """Returns a held sandbox that exists already, with whatever settings it has."""
        if not any(listed.sandbox == key for listed in await self.list_sandboxes()):
            raise NotFoundError("sandbox.not_found", f"You have no sandbox '{key}'.",
                                "list_sandboxes() shows yours.", target=key)
        return AsyncSandbox(self._caller, key, None)

    async def list_sandboxes(self) -> list[SandboxEntry]:
        """Lists the caller's held sandboxes, oldest first."""
        return [record_of(SandboxEntry, entry)
                for page in await self._pages("Sandboxes/List") for entry in page.sandboxes]

    async def _pages(self, call: str) -> list[Any]:
        pages = [await self._caller.call(call)]
        while pages[-1].next_page_token:
            pages.append(await self._caller.call(call, page_token=pages[-1].next_page_token))
        return pages

    async def build_image(self, name: str, dockerfile: str, *,
                          files: Mapping[str, str | bytes | File] | None = None,
                          build_args: Mapping[str, str] | None = None, target: str = "",
                          no_cache: bool = False, pull: bool = False, profile: str = "",
                          limits: Limits | None = None, allow_hosts: Sequence[str] = (),
                          on_log: LogHandler | None = None) -> str:
        """Builds the text of a Dockerfile, which may copy `files`. Returns NAME@sha256:DIGEST."""
        fields = {"name": name, "dockerfile": dockerfile, "context_follows": True,
                  "build_args": build_args, "target": target, "no_cache": no_cache, "pull": pull,
                  "profile": profile, "limits": limits_fields(limits), "allow_hosts": allow_hosts}
        return await make_image(self._caller, "ContainerImages/Build", fields,
                                stdin=context_of(files or {}), on_log=on_log)

    async def add_image(self, name: str, source: str, *, profile: str = "",
                        on_log: LogHandler | None = None) -> str:
        """Imports docker://REGISTRY/NAME:TAG. Returns NAME@sha256:DIGEST."""
        if not source.startswith("docker://"):
            raise invalid("source", "does not start with docker://",
                          "Add a local file or folder with 'sandgate image add'")
        return await make_image(self._caller, "ContainerImages/Add",
                                {"name": name, "source": source, "profile": profile}, on_log=on_log)

    async def list_images(self) -> list[Image]:
        """Lists the shared images and the caller's own."""
        return [record_of(Image, image)
                for page in await self._pages("ContainerImages/List") for image in page.images]

    async def remove_image(self, name: str) -> None:
        await self._caller.call("ContainerImages/Remove", name=name)

    async def whoami(self) -> Principal:
        return record_of(Principal, await self._caller.call("Authz/WhoAmI"))

    async def authorize(self, resource: str, target: str = "", *, action: str = "") -> Decision:
        """Asks the gate about a "sandbox", "tool", "profile" and so on. A "no" does not raise."""
        answer = await self._caller.call("Authz/Authorize", resource=resource, target=target,
                                         action=action)
        return record_of(Decision, answer, denial=error_in(answer, "denial"))

    async def filter(self, resource: str, candidates: Iterable[str], *,
                     action: str = "") -> list[str]:
        """Returns the candidates that the gate allows."""
        answer = await self._caller.call("Authz/Filter", resource=resource,
                                         candidates=list(candidates), action=action)
        return list(answer.allowed)
