"""One try at a limit: at the most that it allows, at one more, or at ten times."""

import contextlib

from support.cage import Cage, cage_is_possible
from support.listeners import OpenSite
from support.product import IS_SANITIZED, ROLES

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
AMOUNTS = {"within": lambda most: most, "over": lambda most: most + 1,
           "tenfold": lambda most: most * 10}


def open_capped(site, policy=ROLES, slots=1, memory=256 * MIB):
    """The broker, its worker, its jobs and our commands have `memory` among them."""
    if cage_is_possible() and not IS_SANITIZED:
        Cage(site).cap_memory(memory)
    site.open(policy, slots)
    site.agent = site.token("agent")
    return site


class Trial:
    def __init__(self, side, is_full):
        self.is_full = is_full
        self.fits = side == "within"
        self.amount = AMOUNTS[side]
        self.bounds = {}
        self.site = None
        self.cleanup = contextlib.ExitStack()

    def bound(self, key, default, lowered, unit="B"):
        """A limit too large for every run: its default under --full, and else it is set lower."""
        if self.is_full:
            return default
        self.bounds[key] = f"{lowered}{unit}"
        return lowered

    def open(self, policy=ROLES, **options):
        bounds = ", ".join(f"{key}: {value}" for key, value in self.bounds.items())
        self.site = self.cleanup.enter_context(OpenSite())
        return open_capped(self.site, f"{policy}\nbounds: {{{bounds}}}", **options)


def assert_names(error, target, limit):
    assert (error.code, error.target) == ("request.too_large", target)
    assert limit in error.message and error.resolution
