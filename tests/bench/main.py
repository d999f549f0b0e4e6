"""Measure Sandgate against its targets. Exits with 1 if one is missed.

The broker has a configuration, so every job is made with a token, passes a role, is stored with
its key and audit record, and has a cgroup.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import batch
import compilers
import e2b_listener
import go_judge
import gvisor
import held
import images
import interpreters
import jobs
import listeners
import scale
import search
import summary


def main() -> int:
    parts: dict[str, Callable[[], list[bool]]] = {
        "python": interpreters.run,
        "compilers": compilers.run,
        "jobs": jobs.run,
        "go-judge": go_judge.run,
        "held": held.run,
        "gvisor": gvisor.run,
        "batch": batch.run,
        "growth": lambda: batch.watch_growth(arguments.lines),
        "e2b": e2b_listener.run,
        "images": images.run,
        "listeners": listeners.run,
        "scale": scale.run,
        "search": search.run,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    parser.add_argument("--lines", type=int, default=200_000, help="the larger batch of 'growth'")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the main figures")
    arguments = parser.parse_args()

    print(f"Linux {os.uname().release}, {len(os.sched_getaffinity(0))} cores")
    verdicts = [verdict for name in arguments.only or parts for verdict in parts[name]()]
    if summary.COMPARISONS:
        summary.print_table()
    if arguments.plot is not None:
        summary.write_plot(arguments.plot)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
