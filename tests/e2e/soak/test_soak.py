"""A mixed load ends with level memory, and no leaked descriptor, process, mount or cgroup."""

import itertools
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from soak.resources import Resources
from soak.mix import ACTIVITIES, POLICY, Visit
from support.cage import Cage
from support.held import folders_of
from support.product import IS_SANITIZED, wait_for

SOAK_SECONDS = 30 * 60
CALLERS_AT_ONCE = 4
CORES = 0.5
# After a minute an unused warm Python is ended, which would hide what else has changed.
SETTLE_SECONDS_MAX = 45
# Over the half hour, a leak of one smallest allocation for each job comes to more than this.
GROWTH_KIB_MAX = 1024

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers hold on to what is freed")


class Soak:
    def __init__(self, site, seed):
        self.site, self.cage = site, Cage(site)
        self.dice = random.Random(seed)
        self.activities_done = 0
        site.open(POLICY % 100)
        site.agent, site.guest = site.token("agent"), site.token("guest")
        # The first use of a warm Python or a held sandbox starts processes that then stay.
        self.play(2)
        self.idle_counts = wait_for(self.steady_counts)

    def resources(self):
        return Resources(self.site, self.cage)

    def steady_counts(self):
        """None while sandboxes are still being taken down, or built for the next jobs."""
        first = self.resources().counts
        for _ in range(5):
            time.sleep(0.1)
            if first["busy threads"] or self.resources().counts != first:
                return None
        return first

    def play(self, times):
        """Each activity so many times, in any order."""
        activities = self.dice.sample(ACTIVITIES * times, len(ACTIVITIES) * times)
        visits = [Visit(self.site, random.Random(self.dice.random())) for _ in activities]
        with ThreadPoolExecutor(CALLERS_AT_ONCE) as callers:
            list(callers.map(lambda activity, visit: activity(visit), activities, visits))
        self.activities_done += len(activities)

    def settle(self):
        """The resources once all is as it was when idle, which it must come to be."""
        deadline = time.monotonic() + SETTLE_SECONDS_MAX
        while (resources := self.resources()).counts != self.idle_counts:
            assert time.monotonic() < deadline, (f"more of {resources.counts - self.idle_counts}, "
                                                 f"fewer of {self.idle_counts - resources.counts}")
            time.sleep(0.05)
        return resources

    def finish(self):
        wait_for(lambda: not folders_of(self.site))
        assert self.site.broker.stop() == 0
        assert not self.cage.processes() and not self.cage.cgroups()


def test_a_short_load_leaks_nothing(fresh, pytestconfig):
    soak = Soak(fresh, pytestconfig.getoption("seed"))
    soak.play(4)
    soak.settle()
    soak.finish()


def paced_samples(soak):
    """Load the broker for the whole time, and sample its memory whenever it is idle."""
    def cpu_seconds():
        return soak.cage.cpu_seconds() + time.process_time()

    end = time.monotonic() + SOAK_SECONDS
    while (start := time.monotonic()) < end:
        used_before = cpu_seconds()
        soak.play(10)
        yield soak.settle().rss_kib
        time.sleep(max(0, start + (cpu_seconds() - used_before) / CORES - time.monotonic()))


def medians_by_sixth(samples, program):
    edges = [len(samples) * part // 6 for part in range(7)]
    return [statistics.median_low(sample[program] for sample in samples[start:end])
            for start, end in itertools.pairwise(edges)]


@pytest.mark.timeout(SOAK_SECONDS + 600)
def test_a_long_load_ends_with_level_memory(request, pytestconfig):
    if not pytestconfig.getoption("soak"):
        pytest.skip("it takes half an hour; give --soak")
    soak = Soak(request.getfixturevalue("fresh"), pytestconfig.getoption("seed"))
    samples = list(paced_samples(soak))
    [jobs] = soak.site.query("SELECT max(number) AS count FROM jobs")
    wait_for(lambda: not soak.site.query("SELECT id FROM jobs"))
    assert not list((soak.site.state / "data/spool").iterdir())
    soak.finish()

    rss_kib = {program: medians_by_sixth(samples, program) for program in samples[0]}
    print(f"{soak.activities_done} activities, {jobs['count']} jobs, {len(samples)} samples")
    print(f"When idle: {dict(soak.idle_counts)}\nKiB resident, by sixth of the time: {rss_kib}")
    # The first sixth is the warm-up.
    assert all(sixths[-1] - sixths[1] <= GROWTH_KIB_MAX for sixths in rss_kib.values())
