"""Gathers the main comparisons, and shows them as a table and as a plot."""

import math
from dataclasses import dataclass
from pathlib import Path

from rig import judge

ROW = 24
LABELS = 470
WIDTH = 330
TICKS = (0.5, 1, 2, 5, 10, 20, 50)


@dataclass(frozen=True)
class Comparison:
    """A ratio above 1 means that Sandgate is the faster."""

    work: str
    peer: str
    ratio: float
    target: float

    @property
    def is_met(self) -> bool:
        return self.ratio >= self.target


COMPARISONS: list[Comparison] = []


def compare(work: str, peer: str, ratio: float, target: float) -> bool:
    """Keep a comparison for the summary, print it, and say whether it meets its target."""
    comparison = Comparison(work, peer, ratio, target)
    COMPARISONS.append(comparison)
    return judge(f"{work}, times {peer}", f"{ratio:.2f}", f"{target:g}", comparison.is_met)


def print_table() -> None:
    print("\n| Work | Against | Times faster | Target |\n|---|---|---|---|")
    for row in COMPARISONS:
        verdict = "" if row.is_met else ": **missed**"
        print(f"| {row.work} | {row.peer} | {row.ratio:.2f} | {row.target:g}{verdict} |")


def place(ratio: float) -> int:
    """The scale is logarithmic, and starts a little below the first tick."""
    least, most = TICKS[0] / 2, TICKS[-1]
    return LABELS + round(WIDTH * max(math.log(ratio / least), 0) / math.log(most / least))


def row_draw(row: Comparison, top: int) -> str:
    colour = "#2a9d8f" if row.is_met else "#e9a23b"
    end = place(row.ratio)
    return (f'<text x="{LABELS - 8}" y="{top}" text-anchor="end">{row.work}, against {row.peer}'
            f'</text><rect x="{LABELS}" y="{top - 13}" width="{end - LABELS}" height="16" '
            f'fill="{colour}"/><rect x="{place(row.target) - 1}" y="{top - 15}" width="2" '
            f'height="20"/><text x="{max(end, place(row.target)) + 6}" y="{top}">'
            f'{row.ratio:.2f}</text>')


def write_plot(path: Path) -> None:
    bottom = (len(COMPARISONS) + 1) * ROW + ROW // 2
    size = f'width="{LABELS + WIDTH + 40}" height="{bottom + ROW}"'
    grid = [f'<path d="M{place(tick)} {ROW + 6}V{bottom}" stroke="#ccc"/><text x="{place(tick)}" '
            f'y="{bottom + 16}" text-anchor="middle">{tick:g}</text>' for tick in TICKS]
    path.write_text("\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="white"/>',
        f'<text x="8" y="{ROW - 4}" font-weight="bold">How many times faster Sandgate is, on a '
        'logarithmic scale. A black mark is the target.</text>',
        *grid, *(row_draw(row, (number + 2) * ROW) for number, row in enumerate(COMPARISONS)),
        "</svg>\n"]))
