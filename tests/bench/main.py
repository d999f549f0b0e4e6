"""Measure Sandgate against its targets. Exits with 1 if one is missed.

The broker has a configuration, so every job is made with a token, passes a role, is stored with
its key and audit record, and has a cgroup.
"""

import argparse
import os
import sys
from collections.abc import Callable

import held
import jobs


def main() -> int:
    parts: dict[str, Callable[[], list[bool]]] = {
        "jobs": lambda: jobs.run(arguments.memory_jobs),
        "held": held.run,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    parser.add_argument("--memory-jobs", type=int, default=100_000, metavar="N",
                        help="how many jobs to watch the broker's memory over; 0 for none")
    arguments = parser.parse_args()

    print(f"Linux {os.uname().release}, {len(os.sched_getaffinity(0))} cores")
    verdicts = [verdict for name in arguments.only or parts for verdict in parts[name]()]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
