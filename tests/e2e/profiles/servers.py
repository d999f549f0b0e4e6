"""Serves the current folder over HTTP and HTTPS, and echoes, inside a test's network namespace."""

import http.server
import socket
import socketserver
import ssl
import threading


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        with open("requests.log", "a") as log:
            print(self.headers["Host"], self.path, file=log)


class Echo(socketserver.StreamRequestHandler):
    """Answers only after the client has closed its side."""

    def handle(self):
        data = self.rfile.read()
        with open("echoed", "wb") as file:
            file.write(data)
        self.wfile.write(data)


class EchoServer(socketserver.ThreadingTCPServer):
    request_queue_size = 512


class EchoServer6(EchoServer):
    address_family = socket.AF_INET6


plain, other, secure = (http.server.ThreadingHTTPServer(("", port), Files)
                        for port in (80, 81, 443))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
for server in (plain, other, secure, EchoServer(("127.0.0.1", 7), Echo),
               EchoServer6(("::1", 6), Echo)):
    threading.Thread(target=server.serve_forever).start()
print("ready", flush=True)
