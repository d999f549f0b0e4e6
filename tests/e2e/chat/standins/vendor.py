"""What the stand-ins share: an HTTP server, and the record of what was posted."""

import contextlib
import dataclasses
import email
import http.client
import http.server
import itertools
import json
import threading
import time
import urllib.parse

from standins.gateway import Gateway
from support.product import free_port, wait_for

SECRET = "made-up-secret"
NUMBERS = itertools.count()


@dataclasses.dataclass
class Message:
    channel: str
    text: str
    is_private: bool = False
    buttons: dict = dataclasses.field(default_factory=dict)
    id: str = dataclasses.field(default_factory=lambda: f"{time.time():.0f}.{next(NUMBERS):06}")
    details: dict = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class File:
    channel: str
    name: str
    content: bytes
    is_picture: bool = False


@dataclasses.dataclass
class Webhook:
    body: bytes
    headers: dict


class Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        vendor = self.server.vendor
        url = urllib.parse.urlsplit(self.path)
        self.route, self.query = url.path, dict(urllib.parse.parse_qsl(url.query))
        size = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(size)
        self.answer_headers = {}
        if len(self.body) < size:
            return
        with vendor.lock:
            vendor.request_count += 1
            count = len(vendor.messages) + len(vendor.files)
            status, answer = (503, {}) if vendor.is_down else vendor.serve(self)
            if len(vendor.messages) + len(vendor.files) > count and vendor.after_post:
                if vendor.after_post.pop()() != "answer":
                    status, answer = 504, {}
        packed = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in {**self.answer_headers, "Content-Length": len(packed)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(packed)

    do_GET = do_POST = do_PATCH = serve

    def form(self):
        """The parts of a multipart body, by name."""
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        return {part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
                for part in email.message_from_bytes(head + self.body).get_payload()}

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


class Vendor:
    """`breaches` lists each time that the bridge broke one of the vendor's rules. Each function in
    `after_post` is called after one post, whose answer is lost unless it returns "answer"."""

    greeting = []
    pause_seconds = 0

    def __init__(self, has_webhook=False, tls=None):
        self.has_webhook = has_webhook
        self.server = Server(("127.0.0.1", free_port()), Handler)
        self.server.vendor = self
        if tls is not None:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        self.gateway = Gateway(self, tls)
        self.lock = threading.Lock()
        self.messages, self.files, self.breaches, self.after_post = [], [], [], []
        self.attachments, self.uploads, self.times = {}, {}, {}
        self.lacking = set()
        self.throttles_left, self.throttled_until, self.request_count = 0, 0, 0
        self.is_down = False
        self.bridge_port = None
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.gateway.close()
        self.server.shutdown()
        self.server.server_close()

    def is_throttled(self, kind, count, seconds):
        """Whether to refuse this request. The limit is taken at twice its rate, for a busy host."""
        now = time.monotonic()
        if now < self.throttled_until:
            self.breaches.append("it did not wait as it was told")
        if self.throttles_left > 0:
            self.throttles_left -= 1
            self.throttled_until = now + self.pause_seconds
            return True
        recent = [at for at in self.times.get(kind, []) if at > now - seconds]
        self.times[kind] = [*recent, now]
        return len(recent) >= 2 * count

    def post(self, *parts, **details):
        self.messages.append(Message(*parts, details=details))
        return self.messages[-1].id

    def edit(self, message_id, text, buttons):
        """Return whether the message is still there."""
        found = [each for each in self.messages if each.id == message_id]
        for message in found:
            message.text, message.buttons = text, buttons
        return bool(found)

    @staticmethod
    def keep(store, content):
        handle = f"file{next(NUMBERS)}"
        store[handle] = content
        return handle

    def request(self, webhook):
        connection = http.client.HTTPConnection("127.0.0.1", self.bridge_port, timeout=100)
        connection.request("POST", f"/{self.name}", webhook.body, webhook.headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    def offer(self, event):
        """Deliver the event once, and return whether it was acknowledged."""
        return self.request(self.webhook(event))[0] == 200 if self.has_webhook else self.push(event)

    def deliver(self, event):
        wait_for(lambda: self.offer(event))
        return event

    def say(self, *arguments, **options):
        return self.deliver(self.event(*arguments, **options))

    def press(self, user, message, command):
        return self.deliver(self.press_event(user, message, command))

    def having(self, text):
        return [each for each in self.messages if text in each.text]

    def await_message(self, text, count=1):
        return wait_for(lambda: self.having(text)[count - 1:])[0]

    def await_button(self, label):
        return wait_for(lambda: [each for each in self.messages if label in each.buttons])[0]
