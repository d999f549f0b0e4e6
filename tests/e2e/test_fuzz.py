"""The fuzz targets, on their seeds and on mutations of them that are the same in every run."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.product import BUILD

FUZZ = Path(__file__).parents[1] / "fuzz"
MUTATIONS = 2000


@pytest.mark.parametrize("target", sorted(path.stem for path in FUZZ.glob("seeds/*.txt")))
def test_fuzz(target, tmp_path):
    subprocess.run([sys.executable, FUZZ / "seeds.py", target, tmp_path / "seeds"], check=True)
    seeds = sorted((tmp_path / "seeds").iterdir())
    latest = tmp_path / "latest"

    done = subprocess.run([BUILD / f"tests/fuzz/fuzz-{target}", str(MUTATIONS), latest, *seeds],
                          env={"UBSAN_OPTIONS": "halt_on_error=1"})
    assert done.returncode == 0, f"The input was {latest.read_bytes()!r}"
