"""What is each vendor's own."""

import json
import subprocess
from pathlib import Path

import pytest

from chat_rig import WEBHOOKS, only
from standins import feishu, slack
from standins.vendor import SECRET, Webhook
from support.product import IS_SANITIZED
from support.tools import node_environment, recent_node


@pytest.mark.skipif(IS_SANITIZED, reason="the SDKs add nothing for a sanitizer to see")
@only(*WEBHOOKS)
def test_the_official_sdk_accepts_and_refuses_what_we_do(idle_chat, vendor):
    environment = node_environment("@slack/bolt", "@larksuiteoapi/node-sdk")
    webhook, other = (vendor.webhook(vendor.event("member", text)) for text in ("help", "Help"))
    asked = {
        "vendor": vendor.name,
        "secret": SECRET,
        "headers": webhook.headers,
        "body": [webhook.body.decode(), other.body.decode()],
    }
    theirs = subprocess.check_output(
        [recent_node(), Path(__file__).with_name("official_checks.js")],
        input=json.dumps(asked).encode(),
        env=environment,
    )
    ours = [vendor.request(Webhook(each.body, webhook.headers))[0] != 401
            for each in (webhook, other)]
    assert json.loads(theirs) == ours == [True, False]
    vendor.await_message("Send code")


@only(*WEBHOOKS)
def test_a_forged_or_stale_webhook_is_refused_and_not_stored(idle_chat, vendor):
    event = vendor.event("member", "print(0)")
    for signing in ({"secret": "wrong"}, {"age": 400}, {"age": -400}):
        assert vendor.request(vendor.webhook(event, **signing)) == (401, b"")
    assert vendor.request(Webhook(vendor.webhook(event).body, {})) == (401, b"")
    assert idle_chat.site.query("SELECT key FROM inbox") == []


def test_a_connected_bridge_listens_nowhere(idle_chat, vendor):
    with pytest.raises(ConnectionRefusedError):
        vendor.request(Webhook(b"{}", {}))


@only("slack")
def test_slack_guests_and_outsiders_are_guests_and_a_failed_look_up_refuses(chat, vendor):
    for user in ("guest", "outsider", "colleague-guest", "mystery", "anyone", "colleague"):
        vendor.say(user, f"bash echo in''side {user}", channel="open")
    vendor.say("guest", "", channel="open", file=("f", b"x"))
    chat.await_rest()
    assert vendor.having("inside anyone") and vendor.having("inside colleague")
    assert vendor.await_message("[chat.sender_unknown]").is_private
    assert len(vendor.having("not permitted for your role (guest)")) == 4
    assert chat.job_count() == len(chat.site.query("SELECT id FROM sandboxes")) == 2


@only("slack", "slack-webhook")
def test_slack_commands_and_markup(chat, vendor):
    vendor.deliver(vendor.command("member", "c int main() { return “hi”; }"))
    assert "curly quotes" in vendor.await_message("did not compile").text
    vendor.deliver(vendor.command("member", "bash echo by hook 😀", channel="closed"))
    reply = vendor.await_message("by hook :grinning:")
    assert not reply.is_private and "If you typed an emoji" in reply.text
    vendor.deliver(vendor.command("member", "bash seq 9999 # a[i:end:2]", "closed",
                                  f"{vendor.url}/hooks/expired"))
    reply = vendor.await_message("9999")
    assert reply.channel == "member" and "sandgate logs j_" in reply.text
    assert "emoji" not in reply.text

    event = vendor.event("member", "", subtype="thread_broadcast", thread_ts="1.5")
    event[1]["event"]["text"] += "bash echo <http://os.name|os.name> '<http://a/?b&amp;c>' | rev"
    vendor.deliver(event)
    assert vendor.await_message("c&amp;b?/a//:ptth eman.so").details["thread"] == "1.5"


@only("slack")
def test_an_emoji_in_slacks_code_block_or_span_runs_as_typed(chat, vendor):
    code = "'😀 :grinning: https://a.cn'.encode().hex()[:%d]"
    for size, fence, kind, style in ((10, "```", "preformatted", {}),
                                     (12, "`", "section", {"code": True})):
        event = vendor.event("member", f"python {fence}{code % size}{fence}")
        event[1]["event"]["blocks"] = [{"type": "rich_text", "elements": [
            {"type": "rich_text_section", "elements": [{"type": "text", "text": "python"}]},
            {"type": f"rich_text_{kind}",
             "elements": [{"type": "text", "text": code % size, "style": style}]}]}]
        vendor.deliver(event)
    chat.await_rest()
    assert vendor.having("'f09f988020'") and vendor.having("'f09f9880203a'")


@only("slack-webhook")
def test_slack_checks_its_url_and_a_command_that_cannot_be_saved_says_so(idle_chat, vendor):
    challenge = vendor.sign(b'{"type": "url_verification", "challenge": "c"}')
    assert json.loads(vendor.request(challenge)[1]) == {"challenge": "c"}
    assert vendor.request(
        Webhook(b"ssl_check=1&user_id=member&channel_id=C1&trigger_id=t&text=1", {})
    ) == (200, b"")
    assert idle_chat.site.query("SELECT key FROM inbox") == []
    idle_chat.broker.stop()
    status, body = vendor.request(vendor.webhook(vendor.command("member", "help")))
    assert status == 200 and "could not save" in json.loads(body)["text"]


@only("slack")
def test_slack_is_answered_only_at_its_own_hosts(idle_chat, vendor):
    foreign = slack.Slack()
    vendor.deliver(vendor.command("nobody", "print(1)", hook=f"{foreign.url}/hooks/C1"))
    vendor.await_message("has not been given a role")
    file = {"name": "f", "url_private_download": f"{foreign.url}/files/f"}
    vendor.say("member", "", files=[file])
    vendor.await_message("could not fetch")
    foreign.close()
    assert foreign.request_count == 0


@only("slack")
def test_without_slacks_history_a_reply_in_doubt_is_repeated_and_logged(chat, vendor):
    vendor.lacking, vendor.after_post = {"channels:history"}, [lambda: None]
    vendor.say("member", "python-expression 6 * 7")
    vendor.await_message("42")
    chat.await_rest()
    assert len(vendor.messages) == 2 and "may be repeated" in chat.bridge.log


@only("slack")
def test_words_for_someone_else_that_mention_the_bot_are_not_run(idle_chat, vendor):
    event = vendor.event("member", "", file=("for-someone-else", b"x"))
    event[1]["event"]["text"] = "<@U2> print(1) # ask <@BOT> first"
    vendor.deliver(event)
    vendor.await_message("Send code")
    assert idle_chat.job_count() == 0 and idle_chat.site.query("SELECT key FROM uploads") == []


@only("feishu-webhook")
def test_feishu_answers_only_an_encrypted_check_of_its_url(idle_chat, vendor):
    check = {"type": "url_verification", "challenge": "c1"}
    assert json.loads(vendor.request(Webhook(vendor.seal(check), {}))[1]) == {"challenge": "c1"}
    for body in (json.dumps(check).encode(), b'{"encrypt": "AAAA"}', b""):
        assert vendor.request(Webhook(body, {})) == (401, b"")


@only("feishu")
def test_feishu_blocks_links_and_mentions(chat, vendor):
    bot, other = feishu.mention(1, "ou_bot", "Sandgate"), feishu.mention(10, "ou_other", "Kim")

    def say_block(language, code):
        vendor.say("member", "", message_type="post", content={"content": [
            [{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": " "}],
            [{"tag": "code_block", "language": language, "text": code}]]})

    vendor.say("member", "bash echo for Kim", mentions=[feishu.mention(1, "ou_other", "Kim")])
    vendor.say("member", "", mentions=[bot, other],
               content={"text": "@_user_10 bash echo ask @_user_1"})
    say_block("HASKELL", "main = print 1\n")
    say_block("SHELL", "echo '[a.cn](http://a.cn)' stays\n")
    vendor.say("member", "bash echo @_user_10 '[a.cn/(x)](http://a.cn/(x)) [b](http://c.cn)'",
               mentions=[bot, other])
    vendor.say("member", "#" * 130_000)
    chat.await_rest()
    for text in ("Send code", "no language named 'haskell'", "[a.cn](http://a.cn) stays",
                 "@Kim a.cn/(x) [b](http://c.cn)", "over 120 KiB"):
        assert vendor.having(text), text
    assert (len(vendor.messages), chat.job_count()) == (5, 2)


@only("feishu")
def test_feishu_loses_no_reply_to_an_ended_token_or_a_recalled_message(chat, vendor):
    vendor.token = "t-2"
    vendor.say("member", "cancel")
    assert vendor.await_message("I know of nothing").is_private
    event = vendor.event("member", "python-expression 6 * 7")
    vendor.channels.clear()
    vendor.deliver(event)
    assert vendor.await_message("42").channel == "C1"


@only("feishu")
def test_a_reply_that_is_refused_for_its_content_is_posted_without_it(chat, vendor):
    vendor.say("member", "bash echo kim@example.com")
    job_id = vendor.await_message("refused my reply").text.split("sandgate logs ")[1]
    assert chat.site.output("logs", job_id) == "kim@example.com\n"
    vendor.say("member", "get kim@example.com")
    assert vendor.await_message("refused my reply", count=2).is_private

    vendor.say("lead", "--profile careful bash echo kim@example.com")
    card = vendor.await_button("Reject")
    assert "approval show" in card.text and "Approve" not in card.buttons
    vendor.press("other-lead", card, card.buttons["Reject"])
    chat.await_rest()
    assert vendor.having("[approval.rejected]") and len(vendor.messages) == 5


@only("dingtalk")
def test_dingtalk_rich_text_is_run_with_its_pictures(chat, vendor):
    vendor.say("member", "", msgtype="richText", content={"richText": [
        {"text": "@Sandgate"}, {"text": " bash echo rich"}, {"text": "\n"},
        {"type": "picture", "downloadCode": vendor.keep(vendor.attachments, b"dots")},
        {"text": "cat picture-1.png"}]})
    vendor.await_message("rich\ndots")


@only("dingtalk")
def test_dingtalk_is_tried_again_and_then_through_the_robots_api(idle_chat, vendor):
    vendor.codes = [410100, -1]
    vendor.say("member", "help")
    assert not vendor.await_message("Send code").details and not vendor.codes

    foreign = slack.Slack()
    vendor.expired, vendor.token = {"C2", "direct"}, "a-2"
    vendor.say("member", "help", "C2")
    vendor.say("member", "help", "direct")
    vendor.say("member", "help", "C3", sessionWebhookExpiredTime=1)
    vendor.say("member", "help", "C4", sessionWebhook=f"{foreign.url}/robot/sendBySession")
    idle_chat.await_rest()
    foreign.close()
    assert sorted(each.channel for each in vendor.messages if each.details) \
        == ["C2", "C3", "C4", "member"]
    assert (len(vendor.messages), foreign.request_count) == (5, 0)


@pytest.mark.parametrize(
    "settings, words",
    [
        ("{}", "names no vendor"),
        ("{slack: {bot_token_file: secret}}", "'chat.slack.app_token_file' is missing"),
        ("{dingtalk: {app_secret_file: secret}}", "Stream mode"),
        ("{dingtalk: {app_key: k, app_secret_file: empty}}", "is empty"),
        ("{dingtalk: {app_key: k, app_secret_file: secret}, locale: fr}", "en, ja, zh_CN"),
        ("{dingtalk: {app_key: k, app_secret_file: secret}, listen: '0.0.0.0:1'}", "not encrypted"),
        ("{dingtalk: {app_key: k, app_secret_file: secret}, proxy: 'a:1'}", "'chat.proxy' is not"),
    ],
)
def test_bad_settings_are_explained(site, settings, words):
    site.write(site.config, f"schema_version: 1\nchat: {settings}")
    site.write(site.config.with_name("secret"), "x")
    site.write(site.config.with_name("empty"), "\n")
    done = site.command("chat")
    assert done.returncode == 125 and words in done.err


def test_the_manifests(site):
    yaml = pytest.importorskip("yaml")
    text = site.output("chat", "manifest", "slack")
    manifest = yaml.safe_load(text)
    assert manifest["settings"]["socket_mode_enabled"] and "url" not in text
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == slack.SCOPES

    manifest = yaml.safe_load(
        site.output("chat", "manifest", "slack", "--url", "https://a.example/")
    )
    assert not manifest["settings"]["socket_mode_enabled"]
    assert manifest["features"]["slash_commands"][0]["url"] == "https://a.example/slack" \
        == manifest["settings"]["interactivity"]["request_url"]
    scopes = json.loads(site.output("chat", "manifest", "feishu"))["scopes"]
    assert set(scopes["tenant"]) == feishu.SCOPES
