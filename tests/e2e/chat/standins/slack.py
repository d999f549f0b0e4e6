"""Slack's Web API, its signed webhooks and Socket Mode."""

import hmac
import json
import re
import time
import urllib.parse

from standins.vendor import NUMBERS, SECRET, File, Vendor, Webhook

SCOPES = {"app_mentions:read", "channels:history", "chat:write", "commands", "files:read",
          "files:write", "groups:history", "im:history", "mpim:history", "users:read"}
EMOJI = {"😀": {"name": "grinning", "unicode": "1f600"},
         "👋🏻": {"name": "wave", "unicode": "1f44b-1f3fb", "skin_tone": 2}}
USERS = {
    "guest": {"is_restricted": True},
    "outsider": {"team_id": "T2", "enterprise_user": {"enterprise_id": "E2"}},
    "colleague": {"team_id": "T3", "enterprise_user": {"enterprise_id": "E1"}},
    "colleague-guest": {"team_id": "T3", "enterprise_user": {"enterprise_id": "E1"},
                        "is_restricted": True},
}


def marked_up(text):
    """The text that Slack delivers for what was typed."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    for character, emoji in EMOJI.items():
        tone = f":skin-tone-{emoji['skin_tone']}:" if "skin_tone" in emoji else ""
        text = text.replace(character, f":{emoji['name']}:{tone}")
    return re.sub(r"https://[\w./]+", r"<\g<0>>", text)


def blocks_of(text):
    elements = [{"type": "emoji", **EMOJI[part]} if part in EMOJI
                else {"type": "text", "text": part}
                for part in re.split(f"({'|'.join(EMOJI)})", f" {text}")]
    elements.insert(0, {"type": "user", "user_id": "BOT"})
    section = {"type": "rich_text_section", "elements": elements}
    return [{"type": "rich_text", "elements": [section]}]


class Slack(Vendor):
    """An event is the type of its envelope, and its payload."""

    name, pause_seconds = "slack", 2
    greeting = [json.dumps({"type": "hello", "num_connections": 1})]

    def settings(self):
        return {
            "signing_secret_file" if self.has_webhook else "app_token_file": "secret",
            "bot_token_file": "secret",
            "api_url": f"{self.url}/api",
            "hooks_url": f"{self.url}/hooks",
            "files_url": f"{self.url}/files",
        }

    def event(self, user, text, channel="C1", file=None, **more):
        event = {"type": "app_mention", "user": user, "channel": channel,
                 "text": f"<@BOT> {marked_up(text)}", "blocks": blocks_of(text), **more}
        if file is not None:
            url = f"{self.url}/files/{self.keep(self.attachments, file[1])}"
            event.setdefault("files", [{"name": file[0], "url_private_download": url}])
        return "events_api", {
            "type": "event_callback",
            "team_id": USERS.get(user, {}).get("team_id", "T1"),
            "authorizations": [{"team_id": "T1", "enterprise_id": "E1", "user_id": "BOT"}],
            "event": event,
            "event_id": f"Ev{next(NUMBERS)}",
        }

    def command(self, user, text, channel="C1", hook=None):
        return "slash_commands", {
            "command": "/run", "text": marked_up(text), "user_id": user, "channel_id": channel,
            "team_id": "T1", "trigger_id": f"tr{next(NUMBERS)}",
            "response_url": hook or f"{self.url}/hooks/{channel}",
        }

    def press_event(self, user, message, command):
        return "interactive", {
            "type": "block_actions", "trigger_id": f"tr{next(NUMBERS)}", "user": {"id": user},
            "team": {"id": "T1"}, "channel": {"id": message.channel}, "message": {"ts": message.id},
            "actions": [{"type": "button", "value": command}],
        }

    def sign(self, body, secret=SECRET, age=0):
        at = str(int(time.time() - age))
        digest = hmac.new(secret.encode(), f"v0:{at}:".encode() + body, "sha256").hexdigest()
        return Webhook(body, {"x-slack-request-timestamp": at, "x-slack-signature": f"v0={digest}"})

    def webhook(self, event, **signing):
        kind, payload = event
        body = {"events_api": json.dumps(payload),
                "slash_commands": urllib.parse.urlencode(payload),
                "interactive": urllib.parse.urlencode({"payload": json.dumps(payload)})}[kind]
        return self.sign(body.encode(), **signing)

    def exchange(self, event, seconds=3):
        name = f"envelope{next(NUMBERS)}"
        return self.gateway.send([json.dumps({
            "type": event[0], "envelope_id": name, "payload": event[1],
            "accepts_response_payload": event[0] != "events_api"})], name, seconds)

    def push(self, event):
        return self.exchange(event) is not None

    def read_frame(self, frame):
        answer = json.loads(frame)
        if not isinstance(frame, str) or set(answer) - {"payload"} != {"envelope_id"}:
            self.breaches.append(f"a frame that is no acknowledgement: {frame}")
        return answer["envelope_id"], answer, None

    def ask_to_reconnect(self):
        self.gateway.send([json.dumps({"type": "disconnect", "reason": "refresh_requested"})])

    def serve(self, request):
        _, area, name = request.route.split("/")
        if area == "hooks":
            if name == "expired":
                return 404, b"expired_url"
            fields = json.loads(request.body)
            self.post(name, *self.content(fields, fields["response_type"] == "ephemeral"))
            return 200, b"ok"
        if area == "files" and name in self.uploads:
            self.uploads[name] = self.uploads[name][0], request.body
            return 200, b"OK"
        if request.headers["Authorization"] != f"Bearer {SECRET}":
            return 200, {"ok": False, "error": "invalid_auth"}
        if area == "files":
            return 200, self.attachments[name]
        is_json = "json" in request.headers.get("Content-Type", "") and request.body
        fields = json.loads(request.body) if is_json else request.query
        limit = {"chat.postMessage": (fields.get("channel"), 1, 1),
                 "chat.update": (name, 50, 60)}.get(name)
        if limit and self.is_throttled(*limit):
            request.answer_headers["Retry-After"] = self.pause_seconds
            return 429, {"ok": False, "error": "ratelimited"}
        request.answer_headers["x-oauth-scopes"] = ",".join(SCOPES - self.lacking)
        answer = getattr(self, name.replace(".", "_"))(fields)
        return 200, {"ok": "error" not in answer, **answer}

    def content(self, fields, is_private):
        section, *rest = fields["blocks"]
        if len(fields["text"]) > 4000 or len(section["text"]["text"]) > 3000:
            self.breaches.append("msg_too_long")
        return section["text"]["text"], is_private, {
            button["text"]["text"]: button["value"] for each in rest for button in each["elements"]}

    def auth_test(self, fields):
        return {"user_id": "BOT", "team_id": "T1", "enterprise_id": "E1"}

    def apps_connections_open(self, fields):
        if "connections:write" in self.lacking:
            return {"error": "missing_scope"}
        return {"url": f"{self.gateway.url}?ticket={urllib.parse.quote(self.gateway.ticket())}"}

    def users_info(self, fields):
        if fields["user"] == "mystery":
            return {"error": "user_not_visible"}
        return {"user": {"id": fields["user"], "team_id": "T1", **USERS.get(fields["user"], {})}}

    def chat_postMessage(self, fields, is_private=False):
        if fields["channel"] == "closed":
            return {"error": "not_in_channel"}
        return {"ts": self.post(fields["channel"], *self.content(fields, is_private),
                                blocks=fields["blocks"], thread=fields.get("thread_ts"))}

    def chat_postEphemeral(self, fields):
        return self.chat_postMessage(fields, is_private=True)

    def chat_update(self, fields):
        text, _, buttons = self.content(fields, False)
        return {} if self.edit(fields["ts"], text, buttons) else {"error": "message_not_found"}

    def conversations_history(self, fields):
        """The pages are short, so that a search has to follow their cursors."""
        if "channels:history" in self.lacking:
            return {"error": "missing_scope"}
        found = [{"user": "BOT", "ts": each.id, "blocks": each.details["blocks"]}
                 for each in reversed(self.messages)
                 if each.channel == fields["channel"] and not each.is_private
                 and each.details["thread"] == fields.get("ts")
                 and float(each.id) >= float(fields["oldest"])]
        found.insert(0, {"user": "someone", "ts": "1.1", "text": "chatter"})
        start = int(fields.get("cursor", 0))
        end = start + 1 if start == 0 else start + 200
        return {"messages": found[start:end],
                "response_metadata": {"next_cursor": str(end) if found[end:] else ""}}

    conversations_replies = conversations_history

    def files_getUploadURLExternal(self, fields):
        handle = self.keep(self.uploads, (fields["filename"], None))
        return {"upload_url": f"{self.url}/files/{handle}", "file_id": handle}

    def files_completeUploadExternal(self, fields):
        if fields["channel_id"] == "closed":
            return {"error": "not_in_channel"}
        if fields["files"][0]["id"] not in self.uploads:
            return {"error": "file_not_found"}
        name, content = self.uploads.pop(fields["files"][0]["id"])
        self.files.append(File(fields["channel_id"], name, content, name.endswith(".png")))
        return {}
