"""Calls on a held sandbox that come to the broker which does not keep it."""

from support.held import Held


def test_an_operator_reaches_anothers_sandbox(pair):
    held = Held(pair.front, pair.front.token("agent", "tenant"))
    held.call("Acquire")
    assert Held(pair.front, pair.agent, held.key).refusal("Release", owner="tenant").code \
        == "authz.denied"
    assert ("tenant", held.key) in [(item["owner"], item["sandbox"])
                                    for item in pair.front.listing("sandbox", "list", "--all")]

    pair.front.output("sandbox", "stop", held.key, "--owner=tenant")
    assert held.state == "stopped"
    pair.front.output("sandbox", "release", held.key, "--owner=tenant")
    assert held.state is None
