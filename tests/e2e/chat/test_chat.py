"""What holds for every vendor."""

import base64
import re

from chat_rig import KINDS, WEBHOOKS, only
from standins.vendor import SECRET
from support.product import wait_for
from support.spy import Spy

PNG = b"\x89PNG\r\n\x1a\n"


@only(*KINDS, *WEBHOOKS)
def test_a_member_runs_code_and_keeps_a_sandbox_for_each_conversation(chat, vendor):
    vendor.say("member", "/run perl print 6 * 7 if 1 < 2 && 3; open F, '>f'")
    assert not vendor.await_message("42").is_private
    vendor.say("member", "", file=("d/ata.bin", b"\0\xff"))
    vendor.say("member", "```bash\necho has $(ls) $(od -An -tx1 d_ata.bin); cd /tmp; v=kept\n```")
    vendor.say("member", "bash echo $v in $PWD")
    vendor.say("member", "bash echo elsewhere $v $(ls | wc -l)", channel="C2")
    vendor.say("member", "reset")
    vendor.say("member", "bash echo afterwards $v $(ls | wc -l)")
    chat.await_rest()

    assert vendor.await_message("elsewhere 0").channel == "C2"
    order = [vendor.messages.index(vendor.await_message(text))
             for text in ("in your sandbox", "has d_ata.bin f 00 ff", "kept in /tmp",
                          "an empty sandbox", "afterwards 0")]
    assert order == sorted(order) and SECRET.encode() not in chat.site.stored_bytes()


def test_a_conversation_is_a_notebook(chat, vendor, request):
    picture = "import matplotlib.pyplot as plt; plt.plot(sales); plt.show()"
    table = "import pandas; pandas.DataFrame({'city': ['Oslo', 'Kyiv <b>'], 'sales': sales})"
    if vendor.name != "slack" and not request.config.getoption("full"):
        picture = f"display({{'image/png': '{base64.b64encode(PNG).decode()}'}}, raw=True)"
        table = "display({'text/html': '<table><tr><th><th>city<th>sales<tr><th>0<td>Oslo<td>5" \
            "<tr><th>1<td>Kyiv &lt;b&gt;<td>120</table>'}, raw=True)"
    for code in ("sales = [5, 120]; open('a \"b\".bin', 'wb').write(bytes(range(256)) * 8000)",
                 picture, table, "sum(sales) / 0", 'get a "b".bin', "get missing",
                 "print(len('https://a.cn'), len('😀'), len(':grinning: 👋🏻'), [abs][0](-7))"):
        vendor.say("member", code)
    chat.await_rest()

    texts = [re.sub("\u200b", "", each.text).replace("&lt;", "<").replace("&gt;", ">")
             for each in vendor.messages if not each.buttons]
    assert len(texts) == 7 and "new session" in texts[0] and "2048000" in texts[0]
    assert "  | city     | sales\n0 | Oslo     |     5\n1 | Kyiv <b> |   120\n" in texts[2]
    assert "It raised ZeroDivisionError." in texts[3] and "division by zero" in texts[3]
    assert "No such file" in texts[5] and "12 1 13 7" in texts[6]
    chart, file = vendor.files
    assert chart.is_picture and chart.content.startswith(PNG)
    assert (file.channel, file.name, file.content) == ("C1", 'a "b".bin', bytes(range(256)) * 8000)


@only("feishu")
def test_code_runs_by_itself_where_it_can_have_no_session(chat, vendor):
    vendor.say("coder", "bash echo $((6 * 7))")
    assert "permits no session" in vendor.await_message("42").text
    vendor.say("coder", "get f")
    vendor.await_message("[authz.denied]")
    vendor.say("member", "js require('fs').appendFileSync('runs', 'x'); console.log(6 * 8)")
    assert "no Jupyter kernel" in vendor.await_message("48").text
    vendor.say("member", "bash echo ran $(cat runs).; touch empty; truncate -s 8M large")
    vendor.await_message("ran x.")
    for name, words in (("empty", "is empty"), ("large", "over 7 MiB")):
        vendor.say("member", f"get {name}")
        vendor.await_message(words)
    assert not vendor.files


def test_an_unlisted_person_is_refused_and_reaches_no_worker(idle_chat, vendor):
    site = idle_chat.site
    spy = Spy(site, shelf={"shelf_id": "spy", "count_max": 9})
    vendor.say("nobody", "print(1)")
    denial = vendor.await_message("The user 'nobody' has not been given a role here.")
    assert denial.is_private == (vendor.name != "dingtalk")
    vendor.say("nobody", "", channel="tokyo", file=("f", b"x"))
    vendor.await_message("ロール")
    vendor.say("nobody", "get f", channel="beijing")
    vendor.await_message("角色")

    assert {
        (record["user"], record["method"])
        for record in site.listing("audit", "--outcome", "denied")
    } == {("nobody", each) for each in ("Jobs/Submit", "Sandboxes/Upload", "Sandboxes/ReadFile")}
    assert site.query("SELECT id FROM sandboxes") == site.query("SELECT key FROM uploads") == []
    spy.assert_heard_nothing()


@only(*KINDS, *WEBHOOKS)
def test_a_press_is_checked_as_its_person_and_a_stale_one_changes_nothing(chat, vendor):
    vendor.say("lead", "--profile careful bash echo x >> runs; echo ran $(wc -l < runs) #\r#\u202e")
    request = vendor.await_message("needs a second person")
    assert "echo ran $(wc -l" in request.text and "#\n#\\u202e" in request.text
    card = vendor.await_button("Approve")
    job_id = re.search(r"approve (j_\w+)", request.text)[1]
    assert card.buttons == {label: f"{label.lower()} {job_id}"
                            for label in ("Approve", "Reject", "Cancel")}

    for user, label, code in (("lead", "Approve", "[approval.self]"),
                              ("member", "Approve", "[authz.denied]"),
                              ("other-lead", "Cancel", "[job.not_found]")):
        vendor.press(user, card, card.buttons[label])
        vendor.await_message(code)
    assert chat.site.listing("approval", "list")
    vendor.deliver(vendor.press("other-lead", card, card.buttons["Approve"]))
    assert vendor.await_message("ran 1") is not request
    vendor.press("other-lead", card, card.buttons["Approve"])
    vendor.press("other-lead", card, card.buttons["Reject"])
    vendor.press("lead", card, card.buttons["Cancel"])
    if vendor.name != "dingtalk":
        vendor.press("lead", card, "print('a button runs no code')")
    chat.await_rest()
    assert [len(vendor.having(text)) for text in (
        "by bridge/other-lead", "[approval.not_pending]", "had already ended")] == [1, 2, 1]
    assert (chat.site.wait(job_id)["attempts"], chat.job_count()) == (1, 1)


@only("dingtalk")
def test_code_that_is_too_long_to_show_has_no_button_to_approve_it(chat, vendor):
    vendor.say("lead", f"--profile careful print(1) # {'long ' * 4000}")
    card = vendor.await_button("Reject")
    assert "approval show" in card.text and "Approve" not in card.buttons
    vendor.say("other-lead", f"{card.buttons['Reject']} too long")
    assert "too long" in vendor.await_message("[approval.rejected]").text


def test_output_cannot_mention_anyone_or_leave_its_block(chat, vendor):
    vendor.say("member", r"perl print qq(\x60\x60\x60 <!channel> <at id=all></at> \@all ),"
                         " '&' x 5000, 'é' x 5000")
    text = vendor.await_message("bytes left out").text
    assert "\ufffd" not in text and text.rstrip("`\n").endswith("ééé")
    if vendor.name == "dingtalk":
        assert "@all" not in text
    else:
        assert "<!" not in text and "<at" not in text and text.count("```") == 2
    assert wait_for(lambda: vendor.files)[0].content.endswith(("&" * 5000 + "é" * 5000).encode())


def test_a_long_job_is_reported_while_it_runs_and_can_be_cancelled(chat, vendor):
    vendor.say("member", "bash echo early; sleep 100")
    running = vendor.await_button("Cancel")
    if vendor.name != "dingtalk":
        assert vendor.await_message("early") is running
    vendor.press("member", running, running.buttons["Cancel"])
    ending = vendor.await_message("It was cancelled.")
    assert "early" in ending.text and (ending is running) == (vendor.name != "dingtalk")
    assert not ending.buttons


@only("feishu", "dingtalk")
def test_a_ninth_waiting_message_gets_a_word_and_crowds_out_nobody(chat, vendor):
    for _ in range(10):
        vendor.say("member", "bash sleep 100")
    vendor.await_message("8 messages waiting", count=2)
    vendor.say("lead", "bash echo ro''om")
    vendor.await_message("room")
    vendor.say("member", "cancel")
    chat.await_rest()
    assert [len(vendor.having(text))
            for text in ("8 messages", "It was cancelled.", "Cancelled.")] == [2, 8, 1]
    assert chat.job_count() == 2
