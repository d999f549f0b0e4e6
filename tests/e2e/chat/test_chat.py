"""What holds for every vendor."""

import re

from support.product import wait_for
from support.spy import Spy
from vendors import SECRET


def test_a_member_runs_code_and_keeps_a_sandbox_for_each_conversation(chat, vendor):
    vendor.say("member", "/run python print(6 * 7 if 1 < 2 & 3 else 0); open('f', 'w')")
    assert not vendor.await_message("42").is_private
    vendor.say("member", "", file=("d/ata.bin", b"\0\xff"))
    vendor.await_message("in your sandbox")
    vendor.say("member", "```bash\necho has $(ls) $(od -An -tx1 d_ata.bin)\n```")
    assert "has d_ata.bin f 00 ff" in vendor.await_message("has ").text

    vendor.say("member", "bash echo elsewhere $(ls | wc -l)", channel="C2")
    assert vendor.await_message("elsewhere 0").channel == "C2"
    vendor.say("member", "reset")
    vendor.await_message("an empty sandbox")
    vendor.say("member", "bash echo afterwards $(ls | wc -l)")
    vendor.await_message("afterwards 0")
    assert SECRET.encode() not in chat.site.stored_bytes()


def test_an_unlisted_person_is_refused_and_reaches_no_worker(idle_chat, vendor):
    site = idle_chat.site
    spy = Spy(site, shelf={"shelf_id": "spy", "count_max": 9})
    vendor.say("nobody", "print(1)")
    denial = vendor.await_message("The user 'nobody' has not been given a role here.")
    assert denial.is_private == (vendor.name != "dingtalk")
    vendor.say("nobody", "", channel="tokyo", file=("f", b"x"))
    vendor.await_message("ロール")
    vendor.say("nobody", "print(1)", channel="beijing")
    vendor.await_message("角色")

    assert {
        (record["user"], record["method"])
        for record in site.listing("audit", "--outcome", "denied")
    } == {("nobody", "Jobs/Submit"), ("nobody", "Sandboxes/Upload")}
    assert site.query("SELECT id FROM sandboxes") == site.query("SELECT key FROM uploads") == []
    spy.assert_heard_nothing()


def test_a_forged_stale_or_repeated_request_runs_nothing(chat, vendor):
    for signing in ({"secret": "wrong"}, {"age": 400}, {"age": -400}):
        assert vendor.deliver(vendor.webhook("member", "print(0)", **signing)) == (401, b"")
    unsigned = vendor.webhook("member", "print(0)")
    unsigned.headers = {}
    assert vendor.deliver(unsigned) == (401, b"")

    code = "bash echo x >> runs; echo ran $(wc -l < runs)"
    webhook = vendor.say("member", code, event_id="once")
    assert vendor.deliver(webhook)[0] == 200
    vendor.await_message("ran 1")
    chat.bridge.stop()
    chat.start_bridge()
    vendor.say("member", code, event_id="once")
    vendor.say("member", "bash echo counted $(wc -l < runs)")
    vendor.await_message("counted 1")
    assert chat.job_count() == 2


def test_approval_runs_the_job_once_and_never_on_the_requesters_word(chat, vendor):
    vendor.say("lead", "--profile careful bash echo x >> runs; echo ran $(wc -l < runs) #\r#\u202e")
    request = vendor.await_message("needs a second person")
    assert "echo ran $(wc -l" in request.text and "#\n#\\u202e" in request.text
    job_id = re.search(r"approve (j_\w+)", request.text)[1]

    for user, code in (("lead", "[approval.self]"), ("member", "[authz.denied]")):
        vendor.say(user, f"approve {job_id}")
        vendor.await_message(code)
    assert chat.site.listing("approval", "list")
    vendor.say("other-lead", f"approve {job_id}")
    assert vendor.await_message("ran 1") is not request
    vendor.say("other-lead", f"approve {job_id}")
    vendor.await_message("[approval.not_pending]")
    assert chat.site.wait(job_id)["attempts"] == 1


def test_output_cannot_mention_anyone_or_leave_its_block(chat, vendor):
    vendor.say(
        "member",
        r"print('\x60' * 3, '<!channel> <at id=all></at> @all', '&' * 5000, 'é' * 5000)",
    )
    text = vendor.await_message("bytes left out").text
    assert "\ufffd" not in text and text.rstrip("`\n").endswith("ééé")
    if vendor.name == "dingtalk":
        assert "@all" not in text and "sandgate logs j_" in text
        return
    assert "<!" not in text and "<at" not in text
    assert vendor.name != "slack" or text.count("```") == 2
    assert wait_for(lambda: vendor.files)[0].endswith(
        ("&" * 5000 + " " + "é" * 5000 + "\n").encode()
    )


def test_a_long_job_is_reported_while_it_runs_and_can_be_cancelled(chat, vendor):
    vendor.say("member", "bash echo early; sleep 100")
    running = vendor.await_message("result will follow" if vendor.name == "dingtalk" else "early")
    vendor.say("member", "cancel")
    ending = vendor.await_message("It was cancelled.")
    assert "early" in ending.text and (ending is running) == (vendor.name != "dingtalk")


def test_with_the_broker_down_and_the_vendor_throttling_the_reply_comes_late(chat, vendor):
    chat.broker.stop()
    vendor.throttles_left = 1
    vendor.say("member", "print('late' + 'st')")
    chat.site.serve()
    vendor.await_message("latest")
    assert (vendor.throttles_left, chat.job_count()) == (0, 1)
