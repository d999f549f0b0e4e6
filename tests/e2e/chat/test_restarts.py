"""Each accepted message runs once and gets one final reply, whatever stops."""

import concurrent.futures
import random
import re

import pytest

from chat_rig import KINDS, POLICY, WEBHOOKS, Chat, only
from standins.vendor import SECRET
from support.product import Daemon, wait_for

COUNTING = "bash echo x >> runs; echo ran $(wc -l < runs)"


@only(*KINDS, *WEBHOOKS)
def test_a_repeated_event_gets_nothing_more_even_from_another_bridge(chat, vendor):
    event = vendor.deliver(vendor.say("member", COUNTING))
    chat.await_rest()
    chat.bridge.stop()
    chat.start_bridge()
    vendor.deliver(event)
    vendor.say("member", "bash echo counted $(wc -l < runs)")
    vendor.await_message("counted 1")
    assert (len(vendor.having("ran ")), chat.job_count()) == (1, 2)


def test_a_post_whose_answer_was_lost_is_repeated_only_on_dingtalk(chat, vendor):
    """The bridge dies as it posts a reply and as it posts a file. Then it misses an answer."""
    for text, dies in (("bash echo data > f; echo wrote", True), ("get f", True),
                       ("python-expression 6 * 7", False)):
        vendor.after_post = [chat.bridge.kill if dies else lambda: None]
        vendor.say("member", text)
        if dies:
            chat.bridge.process.wait()
            chat.start_bridge()
        chat.await_rest()
    finals = [sum(text in each.text for each in vendor.messages if not each.buttons)
              for text in ("wrote", "42")]
    assert len(vendor.having("has 5 bytes")) == 1 and not vendor.after_post
    if vendor.name == "dingtalk":
        assert len(vendor.files) == 2 and set(finals) <= {1, 2}
    else:
        assert (len(vendor.files), finals, len(vendor.messages)) == (1, [1, 1], 3)


@only("dingtalk")
def test_a_bridge_that_is_stopped_as_it_posts_leaves_nothing_to_repeat(idle_chat, vendor):
    def stop():
        idle_chat.bridge.process.terminate()
        idle_chat.bridge.await_log("Stopping")
        return "answer"

    vendor.after_post = [stop]
    vendor.offer(vendor.event("member", "help"))
    assert idle_chat.bridge.process.wait() == 0
    assert idle_chat.site.query("SELECT is_open FROM inbox") == [{"is_open": 0}]


@only("feishu")
def test_a_message_that_is_older_than_the_brokers_memory_is_not_run(site, vendor):
    chat = Chat(site, vendor, slots=1, policy=POLICY + "bounds: {result_retention: 1s}\n")
    vendor.say("member", "bash sleep 100")
    vendor.say("member", COUNTING)
    running = vendor.await_button("Cancel")
    chat.bridge.kill()
    site.output("cancel", running.buttons["Cancel"].split()[1])
    wait_for(lambda: chat.job_count() == 0)
    chat.start_bridge()
    chat.await_rest()
    assert vendor.having("cannot tell whether") and not vendor.having("ran ")


@only("slack", "feishu")
def test_progress_whose_answer_was_lost_becomes_the_final_reply(chat, vendor):
    vendor.after_post = [chat.bridge.kill]
    vendor.say("member", "bash until [ -e go ]; do sleep 0.1; done; echo went",
               **({"thread_ts": "1.5"} if vendor.name == "slack" else {}))
    chat.bridge.process.wait()
    (wait_for(lambda: list(chat.site.state.glob("held/*/*/home")))[0] / "go").touch()
    chat.start_bridge()
    chat.await_rest()
    assert ["went" in each.text for each in vendor.messages] == [True]


@only("slack", "feishu")
def test_a_reply_that_was_deleted_is_posted_anew(chat, vendor):
    vendor.say("member", "bash sleep 100")
    running = vendor.await_button("Cancel")
    vendor.messages.remove(running)
    chat.site.output("cancel", running.buttons["Cancel"].split()[1])
    vendor.await_message("It was cancelled.")


@only(*KINDS, "slack-webhook")
def test_nothing_is_acknowledged_while_the_broker_is_down_and_the_reply_comes_late(chat, vendor):
    chat.broker.stop()
    vendor.throttles_left = 1
    event = vendor.event("member", COUNTING)
    assert not vendor.offer(event)
    chat.site.serve()
    vendor.await_message("ran 1")
    vendor.deliver(event)
    chat.await_rest()
    assert (vendor.throttles_left, chat.job_count(), len(vendor.having("ran "))) == (0, 1, 1)


@only("dingtalk")
def test_a_refused_bridge_tells_senders_and_holds_only_so_many_notices(idle_chat, vendor):
    idle_chat.site.output("token", "revoke", "bridge")
    assert not any(vendor.offer(vendor.event("member", "help")) for _ in range(300))
    vendor.await_message("[auth.invalid_token]")
    idle_chat.bridge.await_log("further ones are dropped")


@only("feishu")
def test_a_reply_outlasts_an_outage_of_the_vendor_and_a_wrong_secret(idle_chat, vendor):
    vendor.is_down = True
    vendor.say("member", "help")
    idle_chat.bridge.await_log("will be tried again")
    idle_chat.bridge.kill()
    vendor.is_down = False
    secret = idle_chat.site.write(idle_chat.site.config.with_name("secret"), "wrong")
    mistaken = Daemon(idle_chat.site, ["chat"], idle_chat.token)
    mistaken.await_log("will be tried again")
    mistaken.stop()
    secret.write_text(SECRET)
    idle_chat.start_bridge()
    idle_chat.await_rest()
    assert len(vendor.messages) == len(vendor.having("Send code")) == 1


@only("feishu")
def test_a_second_bridge_takes_over_when_the_first_ones_lease_ends(chat, vendor):
    vendor.say("member", "bash sleep 100")
    running, first = vendor.await_button("Cancel"), chat.bridge
    chat.start_bridge()
    first.kill()
    chat.site.output("cancel", running.buttons["Cancel"].split()[1])
    chat.await_rest()
    assert ["It was cancelled." in each.text for each in vendor.messages] == [True]


class Load:
    """Each conversation keeps four messages waiting, while the bridge, the broker and the
    connection are ended at seeded points."""

    def __init__(self, site, vendor, conversation_count, length):
        self.vendor, self.length = vendor, length
        self.channels = [f"C{number}" for number in range(conversation_count)]
        self.sent = []
        self.kills = {"bridge": 0, "post": 0, "broker": 0, "connection": 0}
        policy = ("schema_version: 1\nenforcement: best_effort\n"
                  "authorization:\n  default_role: lead\n"
                  "  roles:\n    lead: {sandbox: {allow: true}, tools: {allow: '*'},"
                  " profiles: {allow: '*'}, routes: {allow: ['principals:delegate']}}\n")
        self.chat = Chat(site, vendor, slots=0, policy=policy)
        site.worker(f"--max-sandboxes={conversation_count}",
                    "--sandbox-memory=1000G")
        wait_for(lambda: site.status()["workers"])

    def finals(self, channel):
        """Every reply to the conversation but its progress. Refusals come to its person."""
        return {each.text for each in self.vendor.messages
                if each.channel in (channel, f"user-{channel}") and not each.buttons}

    def converse(self, channel):
        for number in range(self.length):
            if number >= 4:
                wait_for(lambda: len(self.finals(channel)) > number - 4)
            self.vendor.say(f"user-{channel}", f"bash echo {number} >> runs; echo result"
                            f" {channel}-{number}.", channel)
            self.sent.append(number)

    def visit(self):
        event = self.vendor.event("visitor", "help", f"visit{self.kills['post']}")
        return self.vendor.offer(event)

    def kill(self, part):
        chat = self.chat
        self.kills[part] += 1
        if part == "connection":
            self.vendor.gateway.cut()
        elif part == "broker":
            chat.broker.kill()
            chat.broker = chat.site.serve(slots=0)
        else:
            if part == "post":
                self.vendor.after_post = [chat.bridge.kill]
                # This makes sure that there is a post, even if every conversation is over.
                wait_for(lambda: not self.vendor.after_post or self.visit())
                chat.bridge.process.wait()
            chat.bridge.kill()
            chat.start_bridge()

    def run(self, chance, kill_count):
        total = len(self.channels) * self.length
        parts = list(self.kills) * (kill_count // len(self.kills))
        chance.shuffle(parts)
        with concurrent.futures.ThreadPoolExecutor(len(self.channels)) as pool:
            talks = [pool.submit(self.converse, channel) for channel in self.channels]
            for point, part in zip(sorted(chance.sample(range(total), len(parts))), parts):
                wait_for(lambda: len(self.sent) > point or all(talk.done() for talk in talks))
                self.kill(part)
            for talk in talks:
                talk.result()
        self.chat.await_rest()


@pytest.mark.timeout(900)
@pytest.mark.both_stores
def test_under_seeded_kills_each_message_runs_once_and_gets_one_reply(site, vendor, request):
    is_full = request.config.getoption("full")
    if not is_full and (vendor.name == "feishu") != (site.store_url is not None):
        pytest.skip("each vendor has one of the stores; use --full for both")
    load = Load(site, vendor, *((50, 20) if is_full else (6, 6)))
    load.run(random.Random(request.config.getoption("seed")), 60 if is_full else 8)

    assert [text for channel in load.channels for text in load.finals(channel)
            if not text.startswith("Done.")] == []
    replies = {}
    for message in vendor.messages:
        if found := re.search(r"result (C\d+-\d+)\.", message.text):
            replies[found[1]] = replies.get(found[1], 0) + message.text.startswith("Done.")
    assert set(replies) == {f"{each}-{n}" for each in load.channels for n in range(load.length)}
    repeats = sum(replies.values()) - len(replies)
    print(f"{len(replies)} messages, {load.kills}, {repeats} repeated replies")
    # A conversation posts one reply at a time, so only that one can be in doubt when a bridge ends.
    assert min(replies.values()) == 1
    doubts = (load.kills["bridge"] + load.kills["post"]) * len(load.channels)
    assert repeats <= (doubts if vendor.name == "dingtalk" else 0)
    assert vendor.name == "dingtalk" or not [each for each in vendor.messages if each.buttons]

    owner = site.caller(load.chat.token)
    for channel in load.channels:
        runs = owner.call("Sandboxes/ReadFile", sandbox=f"{vendor.name}/{channel}/default",
                          path="runs", on_behalf_of={"user": f"user-{channel}", "channel": channel})
        assert runs.data.split() == [b"%d" % number for number in range(load.length)]
