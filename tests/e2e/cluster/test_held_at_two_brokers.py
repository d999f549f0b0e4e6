"""Calls on a held sandbox that come to the broker which does not keep it."""

from support.gvisor import needs_gvisor
from support.held import Held
from support.product import wait_for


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


def test_neither_broker_keeps_the_contents_of_files(pair):
    held = Held(pair.front, pair.agent)
    held.shell("yes | head -c 3M > f")
    assert held.call("ReadFile", path="f").data.startswith(b"y\n")
    pair.front.output("cp", f"{held.key}:f", ".", token=pair.agent)
    assert (pair.front.home / "f").stat().st_size == 3 << 20

    for job in held.caller.call("Jobs/List", page_size=2).jobs:
        for site in pair.sites:
            assert "is not kept" in site.command("logs", job.job_id, token=pair.agent).err
            assert not list(site.state.glob(f"**/spool/{job.job_id}*"))
        assert not pair.back.query(f"SELECT finish FROM chunks WHERE job_id = '{job.job_id}'")


@needs_gvisor
def test_a_sandbox_whose_role_requires_gvisor_is_made_where_a_worker_has_it(cluster):
    front, back = cluster.broker(), cluster.broker(slots=1)
    front.environment["SANDGATE_RUNSC"] = "/nonexistent"
    front.worker()
    wait_for(lambda: len(front.status()["workers"]) == 2)
    assert Held(front, back.token("wary")).run("true").enforced.isolation == "gvisor"
