"""Either end of an NNG connection, with no NNG."""

import socket
import struct

REQ_GREETING = b"\0SP\0\0\x30\0\0"
REP_GREETING = b"\0SP\0\0\x31\0\0"


class RawPeer:
    """NNG's framing on a Unix socket, for doing what a REQ socket never would."""

    def __init__(self, connection, greeting):
        self.connection = connection
        self.reader = connection.makefile("rb")
        connection.settimeout(100)
        connection.sendall(greeting)
        connection.recv(8, socket.MSG_WAITALL)

    def fileno(self):
        return self.connection.fileno()

    @classmethod
    def dial(cls, site):
        connection = site.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(str(site.state / "broker.sock"))
        return cls(connection, REQ_GREETING)

    def send(self, number, packed):
        self.connection.sendall(struct.pack(">BQI", 1, len(packed) + 4, 1 << 31 | number) + packed)

    def receive(self):
        _, size, number = struct.unpack(">BQI", self.reader.read(13))
        return number & ~(1 << 31), self.reader.read(size - 4)

    def close(self):
        self.reader.close()
        self.connection.close()
