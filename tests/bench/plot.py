"""Draws the benchmark's figures as bars."""

from pathlib import Path

ROW = 24
LABELS = 170
LONGEST = 400


def write(path: Path, panels: dict[str, dict[str, float]]) -> None:
    """Each panel has a heading and named figures, and a scale of its own."""
    parts = []
    top = 0
    for heading, figures in panels.items():
        top += ROW
        parts.append(f'<text x="8" y="{top}" font-weight="bold">{heading}</text>')
        for name, figure in figures.items():
            top += ROW
            width = round(LONGEST * figure / max(figures.values()))
            colour = "#2a9d8f" if name == "Sandgate" else "#aab"
            parts += [
                f'<text x="{LABELS - 8}" y="{top}" text-anchor="end">{name}</text>',
                f'<rect x="{LABELS}" y="{top - 14}" width="{width}" height="18" fill="{colour}"/>',
                f'<text x="{LABELS + width + 6}" y="{top}">'
                f'{figure:.{2 if figure < 20 else 0}f}</text>',
            ]
        top += ROW // 2
    size = f'width="{LABELS + LONGEST + 60}" height="{top}"'
    path.write_text("\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))
