"""Feishu's API, its encrypted webhooks and its long connection."""

import base64
import functools
import hashlib
import json
import os
import re
import subprocess
import time
import urllib.parse

from standins.vendor import NUMBERS, SECRET, File, Vendor, Webhook

SCOPES = {"im:message.p2p_msg:readonly", "im:message.group_at_msg:readonly", "im:resource",
          "im:message:send_as_bot", "im:message:readonly"}
SERVICE = 7
PART_BYTES = 400
CONNECTION_SETTINGS = {"ReconnectCount": -1, "ReconnectInterval": 1, "ReconnectNonce": 0,
                       "PingInterval": 1}


@functools.cache
def frame_class():
    """The frame is proto2, and its numbers are required."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="frame.proto")
    header, frame = (file.message_type.add(name=name) for name in ("Header", "Frame"))
    for message, fields in ((header, {"key": kinds.TYPE_STRING, "value": kinds.TYPE_STRING}),
                            (frame, {"sequence": kinds.TYPE_UINT64, "log": kinds.TYPE_UINT64,
                                     "service": kinds.TYPE_INT32, "method": kinds.TYPE_INT32})):
        for number, (name, kind) in enumerate(fields.items(), 1):
            message.field.add(name=name, number=number, type=kind, label=kinds.LABEL_REQUIRED)
    frame.field.add(name="headers", number=5, type_name=".Header", label=kinds.LABEL_REPEATED)
    frame.field.add(name="payload", number=8, type=kinds.TYPE_BYTES, label=kinds.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    class_of = getattr(message_factory, "GetMessageClass", None) \
        or message_factory.MessageFactory(pool).GetPrototype
    return class_of(pool.FindMessageTypeByName("Frame"))


def frame_of(method, payload, **headers):
    return frame_class()(
        sequence=0, log=0, service=SERVICE, method=method, payload=payload,
        headers=[{"key": key, "value": str(value)} for key, value in headers.items()],
    ).SerializeToString()


def mention(number, open_id, name):
    return {"key": f"@_user_{number}", "id": {"open_id": open_id}, "name": name}


def envelope(kind, event):
    return {"schema": "2.0", "header": {"event_id": f"ev{next(NUMBERS)}", "event_type": kind},
            "event": event}


class Feishu(Vendor):
    name = "feishu"

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.channels, self.posted = {}, {}
        self.token, self.ping_count = "t-1", 0

    def settings(self):
        return {"app_id": "cli_1", "app_secret_file": "secret", "api_url": self.url,
                **({"encrypt_key_file": "secret"} if self.has_webhook else {})}

    def event(self, user, text, channel="C1", file=None, content=None, **more):
        text = re.sub(r"https://[\w./]+", r"[\g<0>](\g<0>)", text)
        message = {"message_id": f"om_{next(NUMBERS)}", "chat_id": channel, "chat_type": "group",
                   "message_type": "text", "mentions": [mention(1, "ou_bot", "Sandgate")],
                   "content": json.dumps(content or {"text": f"@_user_1 {text}"}), **more}
        if file is not None:
            content = {"file_name": file[0], "file_key": self.keep(self.attachments, file[1])}
            message.update(message_type="file", chat_type="p2p", mentions=[],
                           content=json.dumps(content))
        self.channels[message["message_id"]] = channel
        return envelope("im.message.receive_v1", {
            "sender": {"sender_id": {"open_id": user}, "sender_type": "user"}, "message": message})

    def press_event(self, user, message, command):
        self.channels[message.id] = message.channel
        return envelope("card.action.trigger", {
            "operator": {"open_id": user},
            "action": {"tag": "button", "value": {"command": command}},
            "context": {"open_message_id": message.id, "open_chat_id": message.channel}})

    @staticmethod
    def seal(content):
        vector = os.urandom(16)
        key = hashlib.sha256(SECRET.encode()).hexdigest()
        sealed = subprocess.check_output(
            ["openssl", "enc", "-aes-256-cbc", "-K", key, "-iv", vector.hex()],
            input=json.dumps(content).encode())
        return b'{"encrypt":"%s"}' % base64.b64encode(vector + sealed)

    def webhook(self, event, secret=SECRET, age=0):
        body, at = self.seal(event), str(int(time.time() - age))
        return Webhook(body, {
            "x-lark-request-timestamp": at, "x-lark-request-nonce": "n",
            "x-lark-signature": hashlib.sha256(f"{at}n{secret}".encode() + body).hexdigest()})

    def push(self, event):
        """A long event is split, and its parts are sent last first."""
        name, whole = f"frame{next(NUMBERS)}", json.dumps(event).encode()
        size = max(PART_BYTES, len(whole) // 8)
        parts = [whole[start:start + size] for start in range(0, len(whole), size)]
        frames = [frame_of(1, part, type="event", message_id=name, trace_id=name, sum=len(parts),
                           seq=number) for number, part in enumerate(parts)]
        return self.gateway.send(frames[::-1], name) == 200

    def read_frame(self, packed):
        frame = frame_class().FromString(packed)
        headers = {header.key: header.value for header in frame.headers}
        if not frame.IsInitialized() or frame.service != SERVICE:
            self.breaches.append(f"a bad frame: {frame}")
        if frame.method == 1:
            return headers["message_id"], json.loads(frame.payload)["code"], None
        self.ping_count += headers == {"type": "ping"}
        return None, None, frame_of(0, json.dumps(CONNECTION_SETTINGS).encode(), type="pong")

    def ask_to_reconnect(self):
        """Feishu has no such request, and only closes the connection."""
        self.gateway.run(self.gateway.sockets[-1].close(1001))

    def serve(self, request):
        route = request.route.removeprefix("/open-apis/")
        if route == "/callback/ws/endpoint":
            fields = json.loads(request.body)
            if (fields["AppID"], fields["AppSecret"]) != ("cli_1", SECRET):
                return 200, {"code": 514, "msg": "auth failed"}
            query = urllib.parse.urlencode(
                {"device_id": 1, "service_id": SERVICE, "ticket": self.gateway.ticket()})
            return 200, {"code": 0, "data": {"URL": f"{self.gateway.url}?{query}",
                                             "ClientConfig": CONNECTION_SETTINGS}}
        if route == "auth/v3/tenant_access_token/internal":
            if json.loads(request.body) != {"app_id": "cli_1", "app_secret": SECRET}:
                return 200, {"code": 10014, "msg": "app secret invalid"}
            return 200, {"code": 0, "tenant_access_token": self.token, "expire": 7200}
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return 400, {"code": 99991663}
        if route == "bot/v3/info":
            return 200, {"code": 0, "bot": {"open_id": "ou_bot"}}
        if route == "application/v6/scopes":
            return 200, {"code": 0, "data": {"scopes": [
                {"scope_name": name, "grant_status": 2 if name in self.lacking else 1}
                for name in SCOPES]}}
        if found := re.search(r"/resources/(.*)", route):
            return 200, self.attachments[found[1]]
        if route in ("im/v1/files", "im/v1/images"):
            kind, form = route[6:-1], request.form()
            upload = form.get("file_name", b"").decode(), form[kind], kind == "image"
            return 200, {"code": 0, "data": {f"{kind}_key": self.keep(self.uploads, upload)}}
        return self.take(request, route.split("/")[3:])

    def card(self, content):
        words, *rest = json.loads(content)["elements"]
        if len(content.encode()) > 30_000 or words["text"]["tag"] != "plain_text":
            self.breaches.append("a card that is too large, or whose words have markup")
        return ("\n".join([words["text"]["content"], *(each["content"] for each in rest
                                                       if each["tag"] == "markdown")]),
                {button["text"]["content"]: button["value"]["command"]
                 for each in rest for button in each.get("actions", [])})

    def take(self, request, path):
        fields = json.loads(request.body)
        channel = fields.get("receive_id") or self.channels.get(path[0])
        if self.is_throttled(channel or path[0], 5, 1):
            return 400, {"code": 230020}
        if "@example.com" in fields["content"]:
            return 400, {"code": 230028, "msg": "The message has sensitive data."}
        if request.command == "PATCH":
            exists = self.edit(path[0], *self.card(fields["content"]))
            return (200, {"code": 0}) if exists else (400, {"code": 230011})
        if channel is None:
            return 400, {"code": 230011, "msg": "The message was withdrawn."}
        if len(fields["uuid"]) > 50:
            self.breaches.append("a uuid that is too long")
        if fields["uuid"] in self.posted:
            pass
        elif fields["msg_type"] == "interactive":
            text, buttons = self.card(fields["content"])
            is_private = request.query.get("receive_id_type") == "open_id"
            self.posted[fields["uuid"]] = self.post(channel, text, is_private, buttons)
        else:
            handle = json.loads(fields["content"])[f"{fields['msg_type']}_key"]
            self.files.append(File(channel, *self.uploads[handle]))
            self.posted[fields["uuid"]] = handle
        return 200, {"code": 0, "data": {"message_id": self.posted[fields["uuid"]]}}
