"""A caller's connections to the brokers, which repeats a call until one of them answers it.

It speaks NNG's framing on plain sockets, because a socket belongs to the network namespace of the
thread that opens it, and NNG opens them in threads that the whole process shares.
"""

import socket
import struct
import time

from support.product import PATIENCE
from support.wire import Refused, envelope, request_of, response_of

GREETING = b"\0SP\0\0\x30\0\0"
REQUEST_ID = b"\x80\0\0\1"
FIRST_TIMEOUT = 1.0


class Connection:
    def __init__(self, address, timeout):
        self.socket = socket.create_connection(address, timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.is_greeted = False

    def take(self, size):
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise ConnectionResetError("the broker hung up")
            data += more
        return bytes(data)

    def exchange(self, packed, timeout):
        self.socket.settimeout(timeout)
        if not self.is_greeted:
            self.socket.sendall(GREETING)
            self.take(len(GREETING))
            self.is_greeted = True
        message = REQUEST_ID + packed
        self.socket.sendall(struct.pack(">Q", len(message)) + message)
        return self.take(*struct.unpack(">Q", self.take(8)))[len(REQUEST_ID):]


class Line:
    def __init__(self, addresses, token):
        self.addresses = addresses
        self.token = token
        self.connections = {}
        self.broker = 0
        self.stays = False  # With this broker, however it fails.

    def hang_up(self, broker):
        if broker in self.connections:
            self.connections.pop(broker).socket.close()

    def close(self):
        for broker in list(self.connections):
            self.hang_up(broker)

    def turn(self):
        if not self.stays:
            self.broker = (self.broker + 1) % len(self.addresses)

    def exchange(self, packed, timeout):
        if self.broker not in self.connections:
            self.connections[self.broker] = Connection(self.addresses[self.broker], timeout)
        return self.connections[self.broker].exchange(packed, timeout)

    def call(self, method, **fields):
        packed = envelope(method, request_of(method, **fields), self.token)
        deadline = time.monotonic() + PATIENCE
        timeout = FIRST_TIMEOUT
        while True:
            try:
                return response_of(method, self.exchange(packed, timeout))
            except Refused as refusal:
                if not refusal.error.retryable or time.monotonic() > deadline:
                    raise
            except OSError as failure:
                self.hang_up(self.broker)
                if time.monotonic() > deadline:
                    raise
                if isinstance(failure, TimeoutError):
                    timeout *= 1.3
            self.turn()
            time.sleep(0.1)

    def pages(self, method, member, **fields):
        token = ""
        while True:
            page = self.call(method, page_size=500, page_token=token, **fields)
            yield from getattr(page, member)
            if not (token := page.next_page_token):
                return
