"""Connects a vendor's own SDK to a stand-in, and prints what it makes of each event as a JSON line.

The arguments are the vendor, the stand-in's URL and its secret.
"""

import asyncio
import json
import os
import sys
import threading

VENDOR, URL, SECRET = sys.argv[1:]


def show(*fields):
    print(json.dumps(fields), flush=True)


def slack():
    from slack_sdk import WebClient
    from slack_sdk.socket_mode import SocketModeClient
    from slack_sdk.socket_mode.response import SocketModeResponse

    def on_request(client, request):
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        if request.type == "interactive":
            show(request.payload["user"]["id"], request.payload["actions"][0]["value"])
        else:
            show(request.payload["event"]["user"], request.payload["event"]["text"])

    client = SocketModeClient(SECRET, web_client=WebClient(SECRET, base_url=f"{URL}/api/"))
    client.socket_mode_request_listeners.append(on_request)
    client.connect()
    threading.Event().wait()


def feishu():
    import lark_oapi as lark

    def on_message(data):
        show(data.event.sender.sender_id.open_id, json.loads(data.event.message.content)["text"])

    def on_press(data):
        show(data.event.operator.open_id, data.event.action.value["command"])

    handler = lark.EventDispatcherHandler.builder("", "") \
        .register_p2_im_message_receive_v1(on_message) \
        .register_p2_card_action_trigger(on_press).build()
    lark.ws.Client("cli_1", SECRET, lark.LogLevel.CRITICAL, handler, domain=URL).start()


def dingtalk():
    os.environ["DINGTALK_OPENAPI_ENDPOINT"] = URL
    import dingtalk_stream as sdk

    class Client(sdk.DingTalkStreamClient):
        def get_host_ip(self):
            """The SDK's own way connects a socket to a public address."""
            return "127.0.0.1"

    class Robot(sdk.ChatbotHandler):
        async def process(self, callback):
            message = sdk.ChatbotMessage.from_dict(callback.data)
            self.reply_text("heard", message)
            show(message.sender_staff_id, "".join(message.get_text_list()))
            return sdk.AckMessage.STATUS_OK, "OK"

    assert Client.OPEN_CONNECTION_API.startswith(URL)
    client = Client(sdk.Credential("k", SECRET))
    client.register_callback_handler(sdk.ChatbotMessage.TOPIC, Robot())
    asyncio.run(client.start())


{"slack": slack, "feishu": feishu, "dingtalk": dingtalk}[VENDOR]()
