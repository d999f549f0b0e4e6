"""DingTalk's Stream mode, its reply URLs and its robots' API."""

import json
import time
import urllib.parse

from standins.vendor import NUMBERS, SECRET, File, Vendor

TOPIC = "/v1.0/im/bot/messages/get"
BUTTON_URL = "dtmd://dingtalkclient/sendMessage?content="


def command_of(url):
    assert url.startswith(BUTTON_URL)
    return urllib.parse.unquote(url.removeprefix(BUTTON_URL))


class Dingtalk(Vendor):
    """A channel whose name starts with "direct" is a conversation with one person."""

    name = "dingtalk"

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.codes, self.expired, self.token = [], set(), "a-1"

    def settings(self):
        return {"app_key": "k", "app_secret_file": "secret", "api_url": self.url,
                "hooks_url": self.url}

    def event(self, user, text, channel="C1", file=None, **more):
        event = {
            "msgId": f"msg{next(NUMBERS)}", "msgtype": "text", "text": {"content": f" {text}"},
            "conversationId": channel, "senderStaffId": user, "robotCode": "r",
            "conversationType": "1" if channel.startswith("direct") else "2",
            "sessionWebhook": f"{self.url}/robot/sendBySession?session={channel}",
            "sessionWebhookExpiredTime": int(time.time() * 1000) + 5_400_000, **more}
        if file is not None:
            event.update(msgtype="file", text=None, content={
                "fileName": file[0], "downloadCode": self.keep(self.attachments, file[1])})
        return event

    def press_event(self, user, message, command):
        return self.event(user, command, message.channel)

    def exchange(self, kind, topic, data):
        name = f"frame{next(NUMBERS)}"
        return self.gateway.send([json.dumps({
            "specVersion": "1.0", "type": kind, "data": json.dumps(data),
            "headers": {"contentType": "application/json", "messageId": name, "topic": topic,
                        "time": str(int(time.time() * 1000))}})], name)

    def push(self, event):
        answer = self.exchange("CALLBACK", TOPIC, event)
        return answer is not None and answer["code"] == 200

    def read_frame(self, frame):
        answer = json.loads(frame)
        if not isinstance(frame, str) or answer["headers"]["contentType"] != "application/json":
            self.breaches.append(f"a bad frame: {frame}")
        return answer["headers"]["messageId"], {**answer, "data": json.loads(answer["data"])}, None

    def ask_to_reconnect(self):
        self.exchange("SYSTEM", "disconnect", {"reason": "connection is expired"})

    def serve(self, request):
        if request.command == "GET":
            return 200, self.attachments[request.route[1:]]
        if request.route == "/media/upload":
            if request.query["access_token"] != self.token:
                return 200, {"errcode": 40014}
            form = request.form()
            upload = form["media"], form["type"] == b"image"
            return 200, {"errcode": 0, "media_id": self.keep(self.uploads, upload)}
        fields = json.loads(request.body)
        if request.route == "/robot/sendBySession":
            return 200, {"errcode": self.session_take(request.query["session"], fields)}
        if request.route == "/v1.0/oauth2/accessToken":
            if fields != {"appKey": "k", "appSecret": SECRET}:
                return 400, {"code": "invalidClientIdOrSecret", "message": "invalid"}
            return 200, {"accessToken": self.token, "expireIn": 7200}
        if request.route == "/v1.0/gateway/connections/open":
            if (fields["clientId"], fields["clientSecret"], fields["subscriptions"]) \
                    != ("k", SECRET, [{"type": "CALLBACK", "topic": TOPIC}]):
                return 401, {"code": "authFailed", "message": "invalid"}
            return 200, {"endpoint": self.gateway.url, "ticket": self.gateway.ticket()}
        if request.headers["x-acs-dingtalk-access-token"] != self.token:
            return 400, {"code": "InvalidAuthentication"}
        if request.route == "/v1.0/robot/messageFiles/download":
            return 200, {"downloadUrl": f"{self.url}/{fields['downloadCode']}"}
        return self.robot_take(request.route, fields)

    def session_take(self, channel, fields):
        if self.codes:
            return self.codes.pop()
        if channel in self.expired:
            return 300001
        if self.is_throttled(channel, 20, 60):
            return 410100
        content = fields[fields["msgtype"]]
        size = len(json.dumps(fields, ensure_ascii=False).encode())
        if size > 20_000 or fields.get("at", {}).get("isAtAll"):
            self.breaches.append("a reply that is too large, or mentions everyone")
        buttons = {each["title"]: command_of(each["actionURL"]) for each in content.get("btns", [])}
        self.post(channel, content.get("content") or content["text"], False, buttons)
        return 0

    def robot_take(self, route, fields):
        if "qyapi_robot_sendmsg" in self.lacking:
            return 403, {"code": "Forbidden.AccessDenied.AccessTokenPermissionDenied"}
        channel = {"/v1.0/robot/groupMessages/send": fields.get("openConversationId"),
                   "/v1.0/robot/oToMessages/batchSend": "".join(fields.get("userIds", []))}[route]
        if not channel or channel.startswith("direct"):
            return 400, {"code": "invalidParameter"}
        template, values = fields["msgKey"], json.loads(fields["msgParam"])
        if template in ("sampleFile", "sampleImageMsg"):
            handle = values["mediaId" if template == "sampleFile" else "photoURL"]
            self.files.append(File(channel, values.get("fileName", ""), *self.uploads[handle]))
        else:
            self.post(channel, values["content" if template == "sampleText" else "text"], False,
                      {title: command_of(values[key.replace("Title", "URL")])
                       for key, title in values.items() if "Title" in key}, by_robot=True)
        return 200, {"processQueryKey": "q"}
