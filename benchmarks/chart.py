"""The README's bar chart. It has no background, and each colour stands out from both white and near-black."""

import math
from html import escape
from typing import NamedTuple

WIDTH, LEFT, LONGEST, TOP, ROW, THICKNESS = 740, 92, 420, 68, 26, 17
GREY, BLUE = "#747c87", "#2f7de1"
TITLE = "Training speed-up over the fastest of PyTorch and JAX"


class Bar(NamedTuple):
    name: str
    speed_up: float
    peer: str


def bar_chart(bars: list[Bar], mean: float) -> str:
    most = math.ceil(max(bar.speed_up for bar in bars))
    unit, bottom = LONGEST / most, TOP + ROW * len(bars)
    summary = f"One float32 step on a CPU. Geometric mean: {mean:.1f}x"
    parts = [
        f"<title>{TITLE}. {summary}</title>",
        _text(8, 20, TITLE, 'font-size="17" font-weight="600"'),
        _text(8, 42, summary),
    ]
    for row, bar in enumerate(sorted(bars, key=lambda bar: -bar.speed_up)):
        top, length = TOP + ROW * row, unit * bar.speed_up
        baseline, end = top + THICKNESS - 4, LEFT + max(length, unit)
        parts += [
            _text(LEFT - 10, baseline, bar.name, 'text-anchor="end" font-weight="600"'),
            f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="{THICKNESS}" rx="2" fill="{BLUE}"/>',
            _text(end + 8, baseline, f"{bar.speed_up:.1f}x", f'font-weight="700" fill="{BLUE}"'),
            _text(end + 50, baseline, f"over {bar.peer}", 'font-size="12"'),
        ]
    parts += [
        f'<path d="M{LEFT + unit:.1f} {TOP - 8}V{bottom}" stroke="{GREY}" stroke-width="1.5" stroke-dasharray="4 3"/>',
        _text(LEFT + unit, bottom + 16, "1x: the fastest peer", 'text-anchor="middle" font-size="12"'),
    ]
    height = bottom + 26
    frame = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img"'
    style = f'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="14" fill="{GREY}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {style}>', *parts, "</svg>\n"])


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'
