"""Writes the recorded figures into the README and the manual: each table between its marks, and the chart."""

import math
import re
from pathlib import Path

from benchmarks.places import ROOT
from benchmarks.speed.engines import PEERS
from benchmarks.speed.tables import TABLES, Figures, duration, rows_with
from benchmarks.speed.worker import OURS
from kinelens.report.page import COLOURS

_MARKED = re.compile(r"(<!-- make bench: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 900, 360, 30, 74, 17
_TICKS = (0.5, 1, 2, 4, 8, 16, 32, 64)


def _x(lead: float) -> float:
    share = math.log(lead / _TICKS[0]) / math.log(_TICKS[-1] / _TICKS[0])
    return round(_LEFT + (_WIDTH - _LEFT - _RIGHT) * min(1, max(0, share)), 1)


def chart(figures: Figures) -> str:
    marks, y, last = list[str](), _TOP, ""
    for name, title, row in rows_with("warm", figures):
        y, ours = y + _ROW + 8 * (name != last), row["warm"][OURS]
        marks += [f'<text x="12" y="{y + 4}" font-weight="600">{name}</text>'] * (name != last)
        marks.append(
            f'<text x="170" y="{y + 4}">{title}</text>'
            f'<text x="{_LEFT - 10}" y="{y + 4}" text-anchor="end" '
            f'fill="#59636e">{duration(ours)}</text>'
            f'<path d="M{_LEFT} {y}H{_WIDTH - _RIGHT}" stroke="#eef0f2"/>'
        )
        for peer, colour in zip(PEERS, COLOURS, strict=False):
            marks.append(f'<circle cx="{_x(row["warm"][peer] / ours)}" cy="{y}" r="4.5" fill="{colour}"/>')
        last = name
    grid = "".join(
        f'<path d="M{_x(tick)} {_TOP + 8}V{y + 10}" stroke="{"#1c2128" if tick == 1 else "#d0d7de"}"/>'
        f'<text x="{_x(tick)}" y="{_TOP}" text-anchor="middle">{tick:g}x</text>'
        for tick in _TICKS
    )
    legend = "".join(
        f'<circle cx="{18 + 130 * place}" cy="44" r="4.5" fill="{colour}"/>'
        f'<text x="{28 + 130 * place}" y="48">{peer}</text>'
        for place, (peer, colour) in enumerate(zip(PEERS, COLOURS, strict=False))
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 20}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1c2128">'
        '<rect width="100%" height="100%" fill="#fff"/><text x="12" y="24" font-size="15" font-weight="600">'
        f"How many times as long each script takes as kinelens</text>{legend}{grid}{''.join(marks)}</svg>\n"
    )


def published(figures: Figures) -> dict[Path, str]:
    """What each file should hold."""
    pages = {
        page: _MARKED.sub(
            lambda found: found[1] + TABLES[found[2]](figures) + found[3], page.read_text("utf-8")
        )
        for page in (ROOT / "README.md", ROOT / "docs" / "benchmarks.md")
    }
    return pages | {ROOT / "docs" / "speed.svg": chart(figures)}
