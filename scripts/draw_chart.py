"""Draw docs/speed.svg from the first table of docs/speed.md, so that each figure is written once."""

import math
import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/speed.md"
_ROW = re.compile(r"^\| (.*?) \| (.*?) \|.* \*\*([\d.]+)x\*\* \|", re.MULTILINE)
_LEFT, _PER_DOUBLING, _TOP, _STEP = 400, 58, 52, 22


def chart(text: str) -> str:
    rows = _ROW.findall(text.replace("`", ""))
    bottom = _TOP + len(rows) * _STEP

    def x(speed: float) -> int:
        return _LEFT + round(math.log2(speed) * _PER_DOUBLING)

    shapes = [f'<text x="{_LEFT}" y="20" font-weight="bold">Times as fast as the peer (log scale)</text>']
    for speed in (1, 2, 4, 8, 16, 32, 64):
        shapes.append(f'<path d="M{x(speed)} {_TOP - 6}V{bottom}" stroke="#ddd"/>')
        shapes.append(f'<text x="{x(speed)}" y="{_TOP - 12}" text-anchor="middle">{speed}</text>')
    for number, (job, peer, speed) in enumerate(rows):
        y, end = _TOP + number * _STEP, x(float(speed))
        shapes += [
            f'<text x="8" y="{y + 12}">{escape(job)}</text>',
            f'<text x="{_LEFT - 8}" y="{y + 12}" text-anchor="end" fill="#666">vs {escape(peer)}</text>',
            f'<path d="M{_LEFT} {y + 8}H{end}" stroke="#2b6cb0" stroke-width="15"/>',
            f'<text x="{max(end, _LEFT) + 5}" y="{y + 12}">{speed}x</text>',
        ]
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{x(64) + 50}" height="{bottom + 8}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([start, *shapes, "</svg>\n"])


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(chart(PAGE.read_text()))
