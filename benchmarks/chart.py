"""The chart of docs/performance.md."""

from html import escape

WIDTH, ROW, LEFT, LONGEST = 640, 30, 120, 440


def bars(milliseconds):
    rows = []
    for number, (name, value) in enumerate(sorted(milliseconds.items(), key=lambda item: item[1])):
        top, length = 44 + ROW * number, LONGEST * value / max(milliseconds.values())
        colour = "#1a7f37" if name == "foliocast" else "#8c959f"
        rows += [
            f'<text x="{LEFT - 8}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="20" fill="{colour}"/>',
            f'<text x="{LEFT + length + 6:.1f}" y="{top + 15}">{value:.2f} ms</text>',
        ]
    size = f'width="{WIDTH}" height="{54 + ROW * len(milliseconds)}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
            f'<rect {size} fill="white"/>',
            '<text x="12" y="24" font-weight="bold">Median time to read the portfolio; backend 50 ms away</text>',
            *rows,
            "</svg>\n",
        ]
    )
