"""Which of a held sandbox's limits are its jobs' defaults, and which are their ceilings."""

import pytest

from support.held import Held
from support.product import ROLES, Site

DEFAULTS = {"wall_ms": 20_000, "cpu_ms": 20_000, "stack_mib": 8, "output_kib": 64}
SHARED = {"memory_mib": 256, "tasks": 32, "cpus": 1, "disk_mib": 64}


@pytest.fixture(scope="module")
def limited():
    with Site() as site:
        site.serve(ROLES + "profiles: {default: {resources: {timeout: 10m, memory: 1G}}}")
        held = Held(site, site.token("agent"))
        held.call("Acquire", limits=DEFAULTS | SHARED)
        yield held


def refusal(held, **limits):
    return held.caller.refusal("Jobs/Run", sandbox=held.key, argv=["true"], limits=limits)


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_job_may_raise_a_default(limited, name):
    raised = {name: 2 * DEFAULTS[name]}
    limits = limited.run("true", limits=raised).limits
    assert {key: getattr(limits, key) for key in DEFAULTS | SHARED} == DEFAULTS | SHARED | raised


@pytest.mark.parametrize("name", SHARED)
def test_a_shared_limit_is_a_ceiling_that_names_the_sandbox(limited, name):
    error = refusal(limited, **{name: 2 * SHARED[name]})
    assert (error.code, error.target) == ("limit.too_high", name)
    assert "held sandbox" in error.message and "profile" not in str(error)


def test_the_profiles_ceiling_still_holds(limited):
    error = refusal(limited, wall_ms=600_001)
    assert "at most 600000" in error.message and "profile" in str(error)
