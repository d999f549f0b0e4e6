"""An HTTP proxy that tunnels only to the ports on loopback that it was given."""

import base64
import contextlib
import select
import socket
import socketserver
import threading

from support.product import free_port


class Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        lines = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
        verb, target, _ = lines[0].split()
        host, _, port = target.rpartition(":")
        credentials = f"Proxy-Authorization: Basic {base64.b64encode(b'user:word').decode()}"
        if (verb, host) != ("CONNECT", "127.0.0.1") or int(port) not in self.server.ports \
                or credentials not in lines:
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        self.server.reached.add(int(port))
        with socket.create_connection((host, int(port))) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, ports):
        super().__init__(("127.0.0.1", free_port()), Tunnel)
        self.ports, self.reached = ports, set()
        self.url = f"http://user:word@127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
