"""Makes calls to a broker on behalf of one person."""

import contextlib
import dataclasses
import threading
import uuid
from typing import Any

import grpc

from sandgate._errors import SandgateError, UnavailableError
from sandgate._link import Connection, Link
from sandgate._retry import UNREACHABLE, Backoff, error_of_failure, unreachable
from sandgate._schema import Method, method_named

_CANCEL_SECONDS = 5


@dataclasses.dataclass(frozen=True)
class Caller:
    link: Link
    retry_for: float
    person: dict[str, Any] | None = None
    open_streams: set[Any] = dataclasses.field(default_factory=set)
    # This maps a person and a digest to the start time and the task of that blob's transfer.
    blob_transfers: dict[tuple[str, str], Any] = dataclasses.field(default_factory=dict)
    blob_lock: Any = dataclasses.field(default_factory=threading.Lock)

    def backoff(self, *, waits_for_room: bool = False) -> Backoff:
        return Backoff(self.link, self.retry_for, waits_for_room=waits_for_room)

    async def call(self, name: str, /, **fields: Any) -> Any:
        """Makes a call, and repeats it under one idempotency key until it has an answer."""
        method = method_named(name)
        if method.takes("idempotency_key"):
            fields.setdefault("idempotency_key", uuid.uuid4().hex)
        request = self._encode(method, fields)
        backoff = self.backoff()
        while True:
            try:
                return await self._exchange(method, request)
            except SandgateError as error:
                await backoff.wait_or_raise(error)

    async def cancel(self, **fields: str) -> None:
        """Tries once to cancel a job. If that fails, the broker cancels it after a grace period."""
        with contextlib.suppress(SandgateError):
            await self.call_once("Jobs/Cancel", _CANCEL_SECONDS, **fields)

    async def call_once(self, name: str, seconds: float, /, **fields: Any) -> Any:
        method = method_named(name)
        return await self._exchange(method, self._encode(method, fields), seconds)

    def subscribe(self, name: str, /, **fields: Any) -> "Subscription":
        method = method_named(name)
        return Subscription(self.link, method, self._encode(method, fields))

    def _encode(self, method: Method, fields: dict[str, Any]) -> bytes:
        return method.encode({**fields, "on_behalf_of": self.person})

    async def _exchange(self, method: Method, request: bytes, seconds: float | None = None) -> Any:
        link = self.link
        connection = link.borrow()
        try:
            send = connection.channel.unary_unary(method.path)
            reply = await link.runtime.resolve(
                send(request, metadata=link.metadata, timeout=seconds))
        except grpc.RpcError as failure:
            raise _diagnose(link, connection, failure) from None
        finally:
            await link.give_back(connection)
        link.has_reached_broker = True
        return method.response_class.FromString(reply)


class Subscription:
    """Wraps one streaming call. Close it after its last message."""

    def __init__(self, link: Link, method: Method, request: bytes) -> None:
        self._link = link
        self._method = method
        self._connection = link.borrow()
        self._call = self._connection.channel.unary_stream(method.path)(
            request, metadata=link.metadata)

    async def receive(self) -> Any:
        try:
            message = await self._link.runtime.receive(self._call)
        except grpc.RpcError as failure:
            raise _diagnose(self._link, self._connection, failure) from None
        if message is None:
            raise unreachable(self._connection.address, "the stream ended before the result")
        self._link.has_reached_broker = True
        return self._method.response_class.FromString(message)

    async def await_end(self) -> None:
        """Waits for the broker to end the call, so that closing it does not reset the stream."""
        try:
            await self._link.runtime.receive(self._call)
        except grpc.RpcError:
            pass

    async def close(self) -> None:
        self._call.cancel()
        await self._link.give_back(self._connection)


def _diagnose(link: Link, connection: Connection, failure: Any) -> SandgateError:
    error = error_of_failure(failure, connection.address)
    was_cancelled = failure.code() == grpc.StatusCode.CANCELLED
    is_broker_at_fault = error.code == UNREACHABLE or error.code.startswith(("broker.", "store."))
    if isinstance(error, UnavailableError) and is_broker_at_fault and not was_cancelled:
        link.fail_over(connection)
    return error
