"""A WebSocket server from Debian's python3-websockets, for tests that have no event loop."""

import asyncio
import concurrent.futures
import contextlib
import http
import secrets
import threading
import urllib.parse

import websockets

from support.product import PATIENCE, free_port


class Gateway:
    """A ticket opens one connection. Frames go to the newest, and `vendor` reads the answers."""

    def __init__(self, vendor, tls):
        self.vendor, self.port = vendor, free_port()
        self.url = f"{'wss' if tls else 'ws'}://127.0.0.1:{self.port}/connect"
        self.tickets, self.sockets, self.awaited = set(), [], {}
        self.opened_count = 0
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.server = self.run(self.listen(tls))

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(PATIENCE)

    async def listen(self, tls):
        return await websockets.serve(self.serve, "127.0.0.1", self.port, ssl=tls, close_timeout=1,
                                      process_request=self.admit, ping_interval=None)

    def close(self):
        self.cut()
        self.loop.call_soon_threadsafe(self.server.close)
        self.run(self.server.wait_closed())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def ticket(self):
        made = f"{secrets.token_hex(8)}+/="
        self.tickets.add(made)
        return made

    async def admit(self, path, headers):
        ticket = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(path).query)).get("ticket")
        if ticket not in self.tickets:
            return http.HTTPStatus.FORBIDDEN, [], b""
        self.tickets.remove(ticket)
        return None

    async def serve(self, socket, path=None):
        self.sockets.append(socket)
        self.opened_count += 1
        with contextlib.suppress(websockets.ConnectionClosed):
            for frame in self.vendor.greeting:
                await socket.send(frame)
            async for frame in socket:
                name, answer, reply = self.vendor.read_frame(frame)
                if reply is not None:
                    await socket.send(reply)
                if name in self.awaited:
                    self.awaited.pop(name)[1].set_result(answer)
        self.sockets.remove(socket)
        for name, (carrier, _) in list(self.awaited.items()):
            if carrier is socket:
                self.awaited.pop(name)[1].set_result(None)

    def send(self, frames, name=None, seconds=PATIENCE):
        """Return the answer with that name, or None if there is no connection or it comes late."""
        socket = next(reversed(self.sockets[:]), None)
        if socket is None:
            return None
        answer = concurrent.futures.Future()

        async def write():
            if name is not None and socket in self.sockets:
                self.awaited[name] = socket, answer
            else:
                answer.set_result(None)
            with contextlib.suppress(websockets.ConnectionClosed):
                for frame in frames:
                    await socket.send(frame)

        self.run(write())
        with contextlib.suppress(concurrent.futures.TimeoutError):
            return answer.result(seconds)
        return None

    def ping(self):
        async def exchange():
            await (await self.sockets[-1].ping())

        self.run(exchange())

    def cut(self):
        for socket in list(self.sockets):
            self.loop.call_soon_threadsafe(socket.transport.abort)
