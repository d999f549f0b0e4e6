"""Gives each job random numbers of its own.

Whatever random bytes a module has drawn would be the same in every job. So each draw must turn out
to be the seed of a generator that has not been used yet, and that a job can seed again.
"""

import gc
import os
import sys

from warm_hidden import hidden, on_reveal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MERSENNE_SEED_BYTES = 2496
# This function of scipy.stats draws numbers only for the examples in docstrings.
SCIPY_EXAMPLES = "_generate_example"

# These are instances of random.Random.
generators: "list[Any]" = []
harmless_draws: "set[bytes]" = set()


class ExampleWatch:
    """Notes SciPy's harmless draws. NumPy gets its seeds through this function of `random`."""

    def __enter__(self) -> None:
        module = sys.modules.get("random") or hidden.get("random")
        self.names = vars(module) if module else {}
        self.names["_urandom"] = self.draw

    def __exit__(self, *_: "Any") -> None:
        self.names["_urandom"] = os.urandom

    def draw(self, size: int) -> bytes:
        result = os.urandom(size)
        frame: "Any" = sys._getframe()
        while frame is not None and frame.f_code.co_name not in ("<module>", SCIPY_EXAMPLES):
            frame = frame.f_back
        if frame is not None and frame.f_code.co_name == SCIPY_EXAMPLES and (
                frame.f_globals["__name__"].startswith("scipy.stats.")):
            harmless_draws.add(result)
        return result


def sympy_generators() -> "list[Any]":
    """SymPy uses these as it is imported, only to order its deductions and to number dummies."""
    found = [getattr(sys.modules.get("sympy.core.random"), "_assumptions_rng", None),
             getattr(getattr(sys.modules.get("sympy.core.symbol"), "Dummy", None), "_prng", None)]
    return [one for one in found if one is not None and one not in generators]


def numpy_bits() -> "Any":
    """Return NumPy's global generator, unless it is absent or has been given a seed."""
    module = sys.modules.get("numpy.random.mtrand")
    bits = module and module._rand._bit_generator
    return bits if bits and bits._seed_seq is not None else None


def is_numpy_seed(draw: bytes) -> bool:
    bits = numpy_bits()
    if not bits or bits._seed_seq.entropy != int.from_bytes(draw, "big"):
        return False
    now, first = bits.state["state"], type(bits)(bits._seed_seq).state["state"]
    return bool(now["pos"] == first["pos"] and (now["key"] == first["key"]).all())


def is_process_key(draw: bytes) -> bool:
    module = sys.modules.get("multiprocessing.process")
    return module is not None and bool(module.current_process().authkey == draw)


def base_of(generator: "Any") -> "Any":
    """Return the compiled class, whose methods a subclass such as SystemRandom cannot replace."""
    return type(generator).__mro__[-2]


def adopt_generator(draw: bytes, candidates: "list[Any]") -> bool:
    if len(draw) != MERSENNE_SEED_BYTES or not candidates:
        return False
    model = base_of(candidates[0])()
    model.seed(int.from_bytes(draw, sys.byteorder))
    found = [one for one in candidates if base_of(one).getstate(one) == model.getstate()]
    generators.extend(found)
    return bool(found)


def is_generator(value: "Any") -> bool:
    kinds = type(value).__mro__
    return len(kinds) > 2 and getattr(kinds[-2], "__module__", None) == "_random"


def seed_count(generator: "Any") -> int:
    """Python 3.10 seeds a new generator twice, and the first seed leaves no trace."""
    is_doubled = sys.version_info[:2] == (3, 10) and type(generator).__name__ != "SystemRandom"
    return 2 if is_doubled else 1


def adopt(draws: "list[bytes]") -> bool:
    """Find the generators that the draws have seeded, and return whether that explains them all."""
    known_count = len(generators)
    candidates = list(filter(is_generator, gc.get_objects())) if draws else []
    explained = [draw in harmless_draws or is_numpy_seed(draw) or is_process_key(draw)
                 or adopt_generator(draw, candidates) for draw in draws]
    rest = [len(draw) for draw, is_explained in zip(draws, explained) if not is_explained]
    seeded_count = len(generators) - known_count
    generators.extend(sympy_generators())
    expected_count = sum(map(seed_count, generators[known_count:])) - seeded_count
    return rest == [MERSENNE_SEED_BYTES] * expected_count


def states() -> "dict[int, Any]":
    """Return the state of each generator that `reseed` would replace."""
    found = {id(one): base_of(one).getstate(one) for one in generators}
    if numpy_bits():
        state = numpy_bits().state["state"]
        found[id(numpy_bits())] = state["pos"], state["key"].tobytes()
    return found


def postpone_hidden() -> None:
    """The generator of the module `random` is seeded only in a job that imports the module."""
    if "random" in hidden:
        generators.remove(hidden["random"]._inst)
        on_reveal["random"] = hidden["random"].seed


def needs_reseeding() -> bool:
    return bool(generators or numpy_bits() or {"multiprocessing.process", "_ssl"} & {*sys.modules})


def reseed() -> None:
    for generator in generators:
        generator.seed()
    if numpy_bits():
        sys.modules["numpy.random"].seed()
    if "multiprocessing.process" in sys.modules:
        sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(32), 32)
