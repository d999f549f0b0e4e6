"""Which faults strike whom, after how many jobs and for how long. The seed decides all of that."""

import dataclasses
import itertools
import random
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

AT_ONCE = 3

# For each kind: whom it strikes, and a context that lasts as long as the fault.
KINDS = {
    "kill a broker": ("broker", lambda fleet, n: fleet.brokers[n].killed()),
    "freeze a broker": ("broker", lambda fleet, n: fleet.brokers[n].frozen()),
    "cut off a broker": ("broker", lambda fleet, n: fleet.brokers[n].host.cut_off()),
    "kill a worker": ("worker", lambda fleet, n: fleet.workers[n].killed()),
    "cut off a worker": ("worker", lambda fleet, n: fleet.workers[n].host.cut_off()),
    "drop the store's answers": ("broker",
                                 lambda fleet, n: fleet.store_unheard_by(fleet.brokers[n])),
    "kill the store": ("store", lambda fleet, n: fleet.replicas.killed()),
    "cut off the store": ("store", lambda fleet, n: fleet.replicas.primary.host.cut_off()),
    "promote a standby": ("store", lambda fleet, n: fleet.replicas.failed_over()),
}


@dataclasses.dataclass(frozen=True)
class Fault:
    kind: str
    victim: tuple
    seconds: float


def kinds_for(fleet):
    return list(KINDS) if fleet.replicas else list(KINDS)[:5]


def faults_plan(seed, fleet, rounds, longest_seconds):
    """Every kind comes once in each round. Most are brief, so that jobs can outlive them."""
    chance = random.Random(f"faults {seed}")
    counts = {"broker": len(fleet.brokers), "worker": len(fleet.workers), "store": 1}
    kinds = kinds_for(fleet)
    faults = []
    for _ in range(rounds):
        for kind in chance.sample(kinds, len(kinds)):
            role = KINDS[kind][0]
            faults.append(Fault(kind, (role, chance.randrange(counts[role])),
                                round(longest_seconds * chance.random() ** 2, 2)))
    return faults


class Schedule:
    """Jobs set the pace and not the clock, so faults meet work on a machine of any speed."""

    def __init__(self, fleet, callers):
        self.fleet = fleet
        self.callers = callers
        self.struck = []
        self.active = {}

    def inflict(self, fault):
        with KINDS[fault.kind][1](self.fleet, fault.victim[1]):
            self.struck.append((fault.kind, self.callers.busy_count))
            print(f"{time.time():.3f} began {fault}")
            time.sleep(fault.seconds)
        print(f"{time.time():.3f} mended {fault}")

    def await_room(self, fault):
        while len(self.active) >= AT_ONCE or fault.victim in self.active.values():
            for ended in wait(self.active, return_when=FIRST_COMPLETED).done:
                del self.active[ended]
                ended.result()

    def run(self, jobs, faults):
        share = len(jobs) // (len(faults) + 1)
        remaining = iter(jobs)
        with ThreadPoolExecutor(AT_ONCE) as threads:
            for fault in faults:
                self.await_room(fault)
                self.callers.begin(itertools.islice(remaining, share))
                self.active[threads.submit(self.inflict, fault)] = fault.victim
            self.callers.begin(remaining)
        for ended in self.active:
            ended.result()
