"""Calls to a broker, made for one person."""

import contextlib
import dataclasses
import uuid
from typing import Any

import grpc

from sandgate._errors import SandgateError, UnavailableError
from sandgate._link import Connection, Link
from sandgate._retry import UNREACHABLE, Patience, error_of_failure, unreachable
from sandgate._schema import Method, method_named

_CANCEL_SECONDS = 5


@dataclasses.dataclass(frozen=True)
class Caller:
    link: Link
    retry_for: float
    person: dict[str, Any] | None = None
    open_streams: set[Any] = dataclasses.field(default_factory=set)

    def patience(self, *, waits_for_room: bool = False) -> Patience:
        return Patience(self.link, self.retry_for, waits_for_room=waits_for_room)

    async def call(self, name: str, /, **fields: Any) -> Any:
        """Makes a call, and repeats it under one idempotency key until it has an answer."""
        method = method_named(name)
        if method.takes("idempotency_key"):
            fields.setdefault("idempotency_key", uuid.uuid4().hex)
        request = self._encode(method, fields)
        patience = self.patience()
        while True:
            try:
                return await self._exchange(method, request)
            except SandgateError as error:
                await patience.endure(error)

    async def cancel(self, **fields: str) -> None:
        """Tries once. Failing that, the broker cancels the job when nobody comes back to it."""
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
            reply = await link.runtime.settle(
                send(request, metadata=link.metadata, timeout=seconds))
        except grpc.RpcError as failure:
            raise _diagnose(link, connection, failure) from None
        finally:
            await link.give_back(connection)
        link.has_reached_broker = True
        return method.response_class.FromString(reply)


class Subscription:
    """One streaming call, which its user closes once it has the last message."""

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
        """Lets a call that has said everything end by itself, which spares the broker a reset."""
        try:
            await self._link.runtime.receive(self._call)
        except grpc.RpcError:
            pass

    async def close(self) -> None:
        self._call.cancel()
        await self._link.give_back(self._connection)


def _diagnose(link: Link, connection: Connection, failure: Any) -> SandgateError:
    error = error_of_failure(failure, connection.address)
    is_our_doing = failure.code() == grpc.StatusCode.CANCELLED
    is_this_brokers = error.code == UNREACHABLE or error.code.startswith(("broker.", "store."))
    if isinstance(error, UnavailableError) and is_this_brokers and not is_our_doing:
        link.give_up(connection)
    return error
