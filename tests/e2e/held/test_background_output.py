"""A background job runs on past its output limit, and its oldest output is dropped."""

import pytest

from support.held import Held
from support.product import wait_for

MIB = 1 << 20
LINES = 4_000_000
WHOLE = "".join(f"{number}\n" for number in range(1, LINES + 1)).encode()


@pytest.mark.both_stores
def test_the_latest_output_is_kept_and_the_job_lives(site):
    broker = site.serve()
    held = Held(site)
    job_id = held.submit(f"echo early >&2; seq {LINES}; until [ -e stop ]; do sleep 0.05; done",
                         background=True, limits={"output_kib": 1024})
    wait_for(lambda: held.caller.call("Jobs/Read", job_id=job_id, max_bytes=1).dropped.stdout
             == len(WHOLE) - MIB)
    assert held.caller.call("Jobs/Get", job_id=job_id).state == "running"
    spooled = sum(path.stat().st_blocks * 512 for path in site.state.glob("data/spool/*"))
    assert spooled < (10 if site.store_url else 2) * MIB

    held.shell("touch stop")
    result = held.result_of(job_id)
    assert (result.verdict, result.stdout_size, result.dropped.stdout) \
        == ("ok", MIB, len(WHOLE) - MIB)
    broker.stop()
    site.serve()
    logs = site.command("logs", job_id)
    assert logs.stdout == WHOLE[-MIB:]
    assert "early" in logs.err and f"{len(WHOLE) - MIB} earlier bytes" in logs.err


def test_it_passes_the_default_limit(held):
    job_id = held.submit("head -c 20M /dev/zero; echo last", background=True)
    output, result = held.caller.read_all(job_id)
    assert (result.verdict, output[-5:]) == ("ok", b"last\n")
    assert held.run("head -c 20M /dev/zero").verdict == "output_limit"
