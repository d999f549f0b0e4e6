"""Stand-ins for the chat vendors. Each signs as its vendor does, and refuses what that would."""

import base64
import dataclasses
import email
import hashlib
import hmac
import http.client
import http.server
import itertools
import json
import os
import re
import subprocess
import threading
import time
import urllib.parse

from support.product import free_port, wait_for

SECRET = "made-up-secret"
NUMBERS = itertools.count()


@dataclasses.dataclass
class Message:
    channel: str
    text: str
    is_private: bool = False
    versions: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Webhook:
    body: bytes
    headers: dict


class Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        vendor = self.server.vendor
        url = urllib.parse.urlsplit(self.path)
        self.route, self.query = url.path, dict(urllib.parse.parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with vendor.lock:
            status, answer = vendor.serve(self)
        packed = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "2")
        self.send_header("Content-Length", str(len(packed)))
        self.end_headers()
        self.wfile.write(packed)

    do_GET = do_POST = do_PATCH = serve

    def log_message(self, *_):
        pass


class Vendor:
    """`breaches` lists each time that the bridge broke one of the vendor's rules."""

    def __init__(self):
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.server.vendor = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.lock = threading.Lock()
        self.messages, self.files, self.attachments, self.breaches = [], [], {}, []
        self.times = {}
        self.throttles_left, self.throttled_until = 0, 0
        self.bridge_port = None
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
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

    def post(self, channel, text, is_private=False):
        self.messages.append(Message(channel, text, is_private, [text]))
        return str(len(self.messages) - 1)

    def edit(self, number, text):
        self.messages[int(number)].text = text
        self.messages[int(number)].versions.append(text)

    def attach(self, content):
        handle = f"file{next(NUMBERS)}"
        self.attachments[handle] = content
        return handle

    def deliver(self, webhook):
        connection = http.client.HTTPConnection("127.0.0.1", self.bridge_port, timeout=100)
        connection.request("POST", f"/{self.name}", webhook.body, webhook.headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    def say(self, *arguments, **options):
        webhook = self.webhook(*arguments, **options)
        assert self.deliver(webhook)[0] == 200
        return webhook

    def await_message(self, text):
        return wait_for(lambda: [each for each in self.messages if text in each.text])[0]


class Slack(Vendor):
    name, pause_seconds = "slack", 2
    users = {"guest": {"is_restricted": True}, "outsider": {"team_id": "T2"}}

    def settings(self):
        return {
            "signing_secret_file": "secret",
            "bot_token_file": "secret",
            "api_url": f"{self.url}/api",
            "hooks_url": f"{self.url}/hooks",
            "files_url": f"{self.url}/files",
        }

    def sign(self, body, secret=SECRET, age=0):
        at = str(int(time.time() - age))
        digest = hmac.new(secret.encode(), f"v0:{at}:".encode() + body, "sha256").hexdigest()
        return Webhook(body, {"x-slack-request-timestamp": at, "x-slack-signature": f"v0={digest}"})

    def webhook(self, user, text, channel="C1", file=None, event_id=None, raw=False, **signing):
        if not raw:
            text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        event = {"type": "app_mention", "user": user, "channel": channel, "text": f"<@BOT> {text}"}
        if file is not None:
            event["files"] = [
                {
                    "name": file[0],
                    "url_private_download": f"{self.url}/files/{self.attach(file[1])}",
                }
            ]
        return self.sign(
            json.dumps(
                {
                    "type": "event_callback",
                    "team_id": self.users.get(user, {}).get("team_id", "T1"),
                    "authorizations": [{"team_id": "T1", "user_id": "BOT"}],
                    "event": event,
                    "event_id": event_id or f"Ev{next(NUMBERS)}",
                }
            ).encode(),
            **signing,
        )

    def command(self, user, text, channel="C1", hook=None):
        return self.deliver(
            self.sign(
                urllib.parse.urlencode(
                    {
                        "command": "/run",
                        "text": text,
                        "user_id": user,
                        "channel_id": channel,
                        "team_id": "T1",
                        "trigger_id": f"tr{next(NUMBERS)}",
                        "response_url": hook or f"{self.url}/hooks/{channel}",
                    }
                ).encode()
            )
        )

    def serve(self, request):
        _, area, name = request.route.split("/")
        if area == "hooks":
            fields = json.loads(request.body)
            self.post(name, fields["text"], fields["response_type"] == "ephemeral")
            return 200, b"ok"
        if name == "upload":
            self.uploaded = request.body
            return 200, b"OK"
        if request.headers["Authorization"] != f"Bearer {SECRET}":
            return 200, {"ok": False, "error": "invalid_auth"}
        if area == "files":
            return 200, self.attachments[name]
        limit = {"chat.postMessage": (1, 1), "chat.update": (50, 60)}.get(name)
        if limit and self.is_throttled(name, *limit):
            return 429, {"ok": False, "error": "ratelimited"}
        answer = self.method(name, json.loads(request.body) if request.body else request.query)
        return 200, {"ok": "error" not in answer, **answer}

    def method(self, name, fields):
        if len(fields.get("text", "")) > 4000:
            self.breaches.append("msg_too_long")
        if name == "users.info":
            user = {"id": fields["user"], "team_id": "T1", **self.users.get(fields["user"], {})}
            return {"error": "internal_error"} if fields["user"] == "mystery" else {"user": user}
        if name == "chat.update":
            self.edit(fields["ts"], fields["text"])
        elif fields.get("channel") == "closed":
            return {"error": "not_in_channel"}
        elif name.startswith("chat.post"):
            return {
                "ts": self.post(fields["channel"], fields["text"], name == "chat.postEphemeral")
            }
        elif name == "files.getUploadURLExternal":
            return {"upload_url": f"{self.url}/files/upload", "file_id": "F1"}
        elif fields["files"] == [{"id": "F1"}]:
            self.files.append(self.uploaded)
        return {}


class Feishu(Vendor):
    name, pause_seconds = "feishu", 0

    def __init__(self):
        super().__init__()
        self.channels = {}
        self.token = "t-1"

    def settings(self):
        return {
            "app_id": "cli_1",
            "app_secret_file": "secret",
            "encrypt_key_file": "secret",
            "api_url": self.url,
        }

    @staticmethod
    def seal(content):
        vector = os.urandom(16)
        sealed = subprocess.check_output(
            [
                "openssl",
                "enc",
                "-aes-256-cbc",
                "-K",
                hashlib.sha256(SECRET.encode()).hexdigest(),
                "-iv",
                vector.hex(),
            ],
            input=json.dumps(content).encode(),
        )
        return b'{"encrypt":"%s"}' % base64.b64encode(vector + sealed)

    def webhook(self, user, text, channel="C1", file=None, event_id=None, secret=SECRET, age=0):
        message_id = event_id or f"om_{next(NUMBERS)}"
        self.channels[message_id] = channel
        message = {
            "message_id": message_id,
            "chat_id": channel,
            "chat_type": "group",
            "message_type": "text",
            "mentions": [{"key": "@_user_1"}],
            "content": json.dumps({"text": f"@_user_1 {text}"}),
        }
        if file is not None:
            message.update(
                message_type="file",
                chat_type="p2p",
                mentions=[],
                content=json.dumps({"file_name": file[0], "file_key": self.attach(file[1])}),
            )
        body = self.seal(
            {
                "schema": "2.0",
                "header": {
                    "event_id": f"ev{next(NUMBERS)}",
                    "event_type": "im.message.receive_v1",
                },
                "event": {
                    "sender": {"sender_id": {"open_id": user}, "sender_type": "user"},
                    "message": message,
                },
            }
        )
        at = str(int(time.time() - age))
        return Webhook(
            body,
            {
                "x-lark-request-timestamp": at,
                "x-lark-request-nonce": "n",
                "x-lark-signature": hashlib.sha256(f"{at}n{secret}".encode() + body).hexdigest(),
            },
        )

    def card_text(self, content):
        elements = json.loads(content)["elements"]
        if len(content.encode()) > 30_000 or {each["text"]["tag"] for each in elements} != {
            "plain_text"
        }:
            self.breaches.append("a card that is too large, or has markup")
        return "\n".join(each["text"]["content"] for each in elements)

    def serve(self, request):
        route = request.route.removeprefix("/open-apis/")
        if route == "auth/v3/tenant_access_token/internal":
            is_known = json.loads(request.body) == {"app_id": "cli_1", "app_secret": SECRET}
            return 200, {
                "code": 0 if is_known else 10003,
                "tenant_access_token": self.token,
                "expire": 7200,
            }
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return 400, {"code": 99991663}
        if found := re.search(r"/resources/(.*)", route):
            return 200, self.attachments[found[1]]
        if route == "im/v1/files":
            form = email.message_from_bytes(
                f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body
            )
            self.uploaded = form.get_payload()[-1].get_payload(decode=True)
            return 200, {"code": 0, "data": {"file_key": "fk"}}
        if self.is_throttled(request.command, 5, 1):
            return 400, {"code": 230020}
        return 200, {"code": 0, "data": {"message_id": self.take(request, route.split("/"))}}

    def take(self, request, parts):
        fields = json.loads(request.body)
        if fields.get("msg_type") == "file":
            return self.files.append(self.uploaded)
        if request.command == "PATCH":
            return self.edit(parts[3], self.card_text(fields["content"]))
        if "receive_id" in fields:
            return self.post(fields["receive_id"], self.card_text(fields["content"]), True)
        return self.post(self.channels[parts[3]], self.card_text(fields["content"]))


class Dingtalk(Vendor):
    name, pause_seconds = "dingtalk", 0

    def settings(self):
        return {
            "app_key": "k",
            "app_secret_file": "secret",
            "api_url": self.url,
            "hooks_url": self.url,
        }

    def webhook(
        self, user, text, channel="C1", file=None, event_id=None, secret=SECRET, age=0, hook=None
    ):
        body = {
            "msgId": event_id or f"msg{next(NUMBERS)}",
            "msgtype": "text",
            "conversationId": channel,
            "senderStaffId": user,
            "robotCode": "r",
            "text": {"content": f" {text}"},
            "sessionWebhook": hook or f"{self.url}/robot/sendBySession?session={channel}",
        }
        if file is not None:
            body.update(
                msgtype="file",
                text=None,
                content={"fileName": file[0], "downloadCode": self.attach(file[1])},
            )
        # No two messages have the same time.
        time.sleep(0.002)
        at = str(int((time.time() - age) * 1000))
        digest = hmac.digest(secret.encode(), f"{at}\n{secret}".encode(), "sha256")
        return Webhook(
            json.dumps(body).encode(), {"timestamp": at, "sign": base64.b64encode(digest).decode()}
        )

    def serve(self, request):
        if request.command == "GET":
            return 200, self.attachments[request.route[1:]]
        fields = json.loads(request.body)
        if request.route == "/v1.0/oauth2/accessToken":
            return (200, {"accessToken": "a"}) if fields["appSecret"] == SECRET else (400, {})
        if request.route == "/v1.0/robot/messageFiles/download":
            is_known = request.headers["x-acs-dingtalk-access-token"] == "a"
            return (
                (200, {"downloadUrl": f"{self.url}/{fields['downloadCode']}"})
                if is_known
                else (400, {})
            )
        if self.is_throttled("reply", 20, 60):
            return 200, {"errcode": 130101}
        if len(request.body) > 20_000 or set(fields) != {"msgtype", "text"}:
            self.breaches.append("a reply that is too large, or is more than text")
        self.post(request.query["session"], fields["text"]["content"])
        return 200, {"errcode": 0}
