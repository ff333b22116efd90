"""Draws pages and runs of screens whose words are known, for the benchmarks of reuse.

The words are drawn at random, so a language model cannot guess them.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from PIL import Image, ImageDraw, ImageFont

FONTS = ["DejaVuSans", "DejaVuSerif", "DejaVuSansCondensed", "DejaVuSansMono"]
PAPER = "#ffffff"
# The window, its text, and its bars.
THEMES = [("#ffffff", "#202124", "#dde3ea"), ("#1e1e1e", "#e6e6e6", "#3c3c46")]
WORDS = """
able acid actor agent album angle ankle apple apron arrow attic autumn badge baker balloon bamboo
banana barrel basket beach bean bell bench berry birch blanket bloom board boat bonus border bottle
branch bread brick bridge broom brush bucket butter button cabin cable camel camera candle canoe
canvas carpet carrot castle cattle cellar chain chair chalk cheese cherry circle cliff clock cloud
clover coast coffee collar comet copper coral corner cotton cousin crane cream crown curtain dance
desert diary dinner doctor donkey dragon drawer dream drum eagle earth elbow engine fabric falcon
farmer feather fence ferry fever field finger flame flour flute forest fossil frost garden garlic
ginger glass glove grape gravel guitar hammer harbor harvest helmet honey horse hotel island ivory
jacket jelly jewel jungle kettle kitten knife ladder lamp lantern lemon letter lizard lumber magnet
maple marble market meadow melon metal mirror monkey motor muffin museum napkin needle nickel north
number ocean office olive onion orange orbit oven oyster paddle palace paper parrot peach pearl
pebble pencil pepper piano pigeon pillow pilot planet plate pocket pond potato puzzle quartz queen
rabbit radio raven ribbon river rocket saddle sailor salmon scarf school shadow sheep shelf shovel
signal silver sister snake spider spoon spring square stamp statue stone storm street sugar summer
table tailor temple thread ticket tiger timber toast tomato tower train tulip tunnel turtle uncle
valley velvet violin wagon walnut water whale wheat wheel willow window winter wizard yellow zebra
""".split()  # noqa: SIM905
INKED_SHARE = 0.3
CHANGED_SHARE = 0.05

Size = tuple[int, int]


@dataclass
class Drawn:
    picture: Image.Image
    words: list[str]
    box: tuple[int, int, int, int]  # Around the words.
    new: range = range(0)  # The words that the screen before did not have.


@dataclass
class Pen:
    font: ImageFont.FreeTypeFont
    ink: str
    leading: int


def some_font(chance: random.Random) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"{chance.choice(FONTS)}.ttf", chance.randint(22, 26))


def line_within(chance: random.Random, font: ImageFont.FreeTypeFont, width: int) -> str:
    line = chance.choice(WORDS)
    while font.getlength(longer := f"{line} {chance.choice(WORDS)}") <= width:
        line = longer
    return line


def written(picture: Image.Image, corner: Size, lines: list[str], pen: Pen) -> Drawn:
    draw, (left, top) = ImageDraw.Draw(picture), corner
    for index, line in enumerate(lines):
        draw.text((left, top + index * pen.leading), line, pen.ink, pen.font)
    right = left + round(max(map(pen.font.getlength, lines)))
    return Drawn(
        picture, " ".join(lines).split(), (left, top, right, top + len(lines) * pen.leading)
    )


def page(chance: random.Random, size: Size) -> Drawn:
    """A paragraph whose box covers INKED_SHARE of the page."""
    font = some_font(chance)
    pen = Pen(font, "#111111", round(1.4 * font.size))
    width = round(size[0] * chance.uniform(0.55, 0.85))
    count = round(INKED_SHARE * size[0] * size[1] / width / pen.leading)
    left = chance.randint(8, size[0] - width - 8)
    top = chance.randint(8, size[1] - count * pen.leading - 8)
    lines = [line_within(chance, font, width) for _ in range(count)]
    return written(Image.new("RGB", size, PAPER), (left, top), lines, pen)


def screens(chance: random.Random, size: Size, small: bool = False) -> Iterator[Drawn]:
    """A window of text, without end. Each step rewrites lines whose box covers CHANGED_SHARE of the
    screen or, if the changes are `small`, one word."""
    (window, ink, bars), bar, side = chance.choice(THEMES), 40, size[0] // 8
    pen = Pen(some_font(chance), ink, 34)
    width = round(0.6 * size[0])
    lines = [
        line_within(chance, pen.font, width) for _ in range((size[1] - 2 * bar) // pen.leading)
    ]
    at_once = max(round(CHANGED_SHARE * size[0] * size[1] / (width * pen.leading)), 1)
    new = range(0)
    while True:
        picture = Image.new("RGB", size, window)
        picture.paste(bars, (0, 0, size[0], bar))
        picture.paste(bars, (0, 0, side, size[1]))
        yield replace(written(picture, (side + 16, bar + 16), lines, pen), new=new)
        first = chance.randrange(len(lines) - at_once + 1)
        if small:
            changed = [f"{lines[first].rsplit(maxsplit=1)[0]} {chance.choice(WORDS)}"]
        else:
            changed = [line_within(chance, pen.font, width) for _ in range(at_once)]
        lines[first : first + len(changed)] = changed
        end = len(" ".join(lines[: first + len(changed)]).split())
        new = range(end - (1 if small else len(" ".join(changed).split())), end)
