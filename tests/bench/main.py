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
import listeners
import held
import images
import interpreters
import jobs
import plot
import scale


def main() -> int:
    plots: dict[str, dict[str, float]] = {}
    parts: dict[str, Callable[[], list[bool]]] = {
        "jobs": lambda: jobs.run(plots),
        "python": lambda: interpreters.run(
            plots.setdefault("HumanEval: programs/s, higher is better", {})),
        "batch": batch.run,
        "growth": lambda: batch.watch_growth(arguments.lines),
        "compilers": compilers.run,
        "held": held.run,
        "e2b": e2b_listener.run,
        "images": images.run,
        "listeners": listeners.run,
        "scale": scale.run,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    parser.add_argument("--lines", type=int, default=200_000, help="the larger batch of 'growth'")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the main figures")
    arguments = parser.parse_args()

    print(f"Linux {os.uname().release}, {len(os.sched_getaffinity(0))} cores")
    verdicts = [verdict for name in arguments.only or parts for verdict in parts[name]()]
    if arguments.plot is not None:
        plot.write(arguments.plot, plots)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
