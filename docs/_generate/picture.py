"""Draw a terminal's screen as an SVG picture, from its text and colours on stdin.

For docs/ps.svg, run `gjc-sdk ps` over a few real sessions, in a tmux of 48 columns so that the
picture can be read on a phone, and then:

    tmux capture-pane -ep | python docs/_generate/picture.py > docs/ps.svg
"""

import re
import sys
from html import escape

from rich.cells import cell_len
from rich.color import blend_rgb
from rich.console import Console
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text

CELL, LINE, MARGIN, TOP = 8.4, 20, 16, 8
FONTS = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
COLOURS = [
    (30, 33, 39),
    (240, 113, 120),
    (152, 195, 121),
    (229, 192, 123),
    (97, 175, 239),
    (205, 140, 230),
    (86, 192, 204),
    (220, 223, 228),
]
THEME = TerminalTheme(COLOURS[0], COLOURS[7], COLOURS)


def words(line, y):
    """Place each word by its column, since a font's wide letters are not exactly two cells wide."""
    column = 0
    for text, style, _ in line.render(Console()):
        style = style or Style()
        colour = style.color.get_truecolor(THEME) if style.color else THEME.foreground_color
        colour = blend_rgb(colour, THEME.background_color, 0.4) if style.dim else colour
        weight = ' font-weight="bold"' * bool(style.bold)
        for word in re.findall(r" +|[!-~]+|.", text):
            if not word.isspace():
                place = f'x="{MARGIN + column * CELL:.1f}" y="{y}"'
                yield f'<text {place} fill="{colour.hex}"{weight}>{escape(word)}</text>'
            column += cell_len(word)


def picture(screen):
    lines = list(Text.from_ansi(screen).split("\n"))
    while not lines[-1].plain.strip():
        lines.pop()
    width = round(max(cell_len(line.plain.rstrip()) for line in lines) * CELL) + 2 * MARGIN
    height = TOP + len(lines) * LINE + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" height="{height}" font-family="{FONTS}" font-size="14">',
            f'<rect width="100%" height="100%" rx="8" fill="{THEME.background_color.hex}"/>',
            *("".join(words(line, TOP + n * LINE)) for n, line in enumerate(lines, 1)),
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    sys.stdout.write(picture(sys.stdin.read()))
