"""Draws the CT with its sub-regions, and a slide with its Morisita map."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ecorad_node.measure.views import CtPlane, CtView, SlideView
from ecorad_node.printout.fonts import TEXT, font_file
from ecorad_node.printout.svg import Drawing
from ecorad_node.printout.typeset import Graphic
from pathology.morisita import contributions, undefined_because
from pathology.tessellation import SQUARE_UM

Rgb = NDArray[np.uint8]

SIDE_PX = 512
SLIDE_SIDE_PX = 720
LINE_PX = 22
# From dark to light, so that they stay apart in grey and for readers with colour blindness.
CLUSTER_COLOURS = np.array(
    [(48, 18, 120), (20, 110, 200), (215, 95, 60), (250, 185, 40), (255, 252, 190)], "u1"
)
OUTLINE, DOT, GRID = (120, 255, 255), (8, 30, 90), (70, 80, 90)
OPPOSITE = dict(zip("RLAPHF", "LRPAFH", strict=True))


def png(rgb: Rgb) -> bytes:
    return cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()


def graphic(rgb: Rgb) -> Graphic:
    """As a JPEG, which is a tenth of the size of a PNG, and as good on paper."""
    fine = (cv2.IMWRITE_JPEG_QUALITY, 88)
    height, width, _ = rgb.shape
    drawing = Drawing(width, height, "Picture")
    drawing.photograph(cv2.imencode(".jpg", rgb[..., ::-1], fine)[1].tobytes(), width, height)
    return drawing.graphic


def ct_picture(view: CtView, plane: CtPlane | None = None, text_px: int = 28) -> Rgb:
    """The largest slice, unless another `plane` is given."""
    plane = plane or next(each for each in view.planes if each.number == view.largest)
    channels = _decoded(plane.png)
    extent_mm = np.multiply(channels.shape[1::-1], view.spacing_mm)
    pixel_mm = extent_mm.max() / SIDE_PX
    width, height = size = np.rint(extent_mm / pixel_mm).astype(int).tolist()
    grey = cv2.resize(channels[..., 0], size, interpolation=cv2.INTER_CUBIC)
    mask, clusters = cv2.split(
        cv2.resize(channels[..., 1:], size, interpolation=cv2.INTER_NEAREST_EXACT)
    )
    rgb, colours = np.dstack([grey] * 3).astype("u1"), _colours(view.clusters)
    squares = clusters > 0
    rgb[squares] = 0.8 * colours[clusters[squares].astype(int) - 1] + 0.2 * rgb[squares]
    edges, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    for colour, thickness in (((0, 0, 0), text_px // 4), (OUTLINE, text_px // 9)):
        cv2.polylines(rgb, edges, True, colour, thickness, cv2.LINE_AA)

    image = Image.fromarray(rgb)
    pen, edge = ImageDraw.Draw(image), text_px // 3
    left, top = view.sides[0], view.sides[1]
    _write(pen, (edge, height / 2), left, "lm", text_px)
    _write(pen, (width - edge, height / 2), OPPOSITE[left], "rm", text_px)
    _write(pen, (width / 2, edge), top, "mt", text_px)
    _scale_bar(pen, height, pixel_mm, width, text_px)
    for place, colour in enumerate(colours.tolist()):
        x, y = width - edge - (len(colours) - place) * (text_px + 4), height - edge - text_px
        pen.rectangle((x, y, x + text_px, y + text_px), tuple(colour), "white")
        _write(pen, (x + text_px / 2, y - 5), str(place + 1), "ms", text_px)
    return np.asarray(image)


def captioned(rgb: Rgb, lines: Sequence[str]) -> Rgb:
    """With our own words beneath it, which are in one font."""
    image = Image.new("RGB", (SIDE_PX, len(rgb) + LINE_PX * len(lines) + 10))
    image.paste(Image.fromarray(rgb), ((SIDE_PX - rgb.shape[1]) // 2, 0))
    pen = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        pen.text((6, len(rgb) + 4 + LINE_PX * row), line, "white", _font(16))
    return np.asarray(image)


def slide_picture(view: SlideView) -> Rgb:
    """A dot's area is its square's share of the index, which reads as a halftone when small."""
    given = _decoded(view.jpeg)[..., ::-1]
    scale = SLIDE_SIDE_PX / max(given.shape[:2])
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    rgb = np.asarray(cv2.resize(given, None, fx=scale, fy=scale, interpolation=how), "u1")
    pixel_um = view.pixel_um / scale
    side = SQUARE_UM / pixel_um
    places = np.array([(each.column, each.row) for each in view.squares]).reshape(-1, 2)
    corners = (places * SQUARE_UM - view.origin_um) / pixel_um
    inside = np.zeros(rgb.shape[:2], "u1")
    for start, end in np.rint([corners, corners + side]).astype(int).swapaxes(0, 1).tolist():
        cv2.rectangle(inside, start, end, 1, cv2.FILLED)
        if side >= 24:
            cv2.rectangle(rgb, start, end, GRID)
    rgb[inside > 0] = 255 - (255 - rgb[inside > 0]) * 0.7
    edges, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.polylines(rgb, edges, True, GRID, 2)
    counts = np.array([(each.tumour, each.immune) for each in view.squares], int).reshape(-1, 2)
    if not undefined_because(counts) and (shares := contributions(counts)).any():
        # On a large slide a few squares dwarf the rest, whose dots would vanish.
        full = np.quantile(shares[shares > 0], 0.98, method="higher")
        radii = (0.25 if side >= 24 else 0.55) * side * np.sqrt(np.minimum(shares / full, 1))
        sixteenths = np.rint(16 * np.column_stack([corners + side / 2, radii])).astype(int)
        for x, y, radius in sixteenths[sixteenths[:, 2] > 0].tolist():
            cv2.circle(rgb, (x, y), radius, DOT, cv2.FILLED, cv2.LINE_AA, 4)
    image = Image.fromarray(rgb)
    _scale_bar(ImageDraw.Draw(image), len(rgb), pixel_um / 1000, rgb.shape[1], 38)
    return np.asarray(image)


def _decoded(content: bytes) -> Rgb:
    return np.asarray(cv2.imdecode(np.frombuffer(content, "u1"), cv2.IMREAD_COLOR), "u1")


def _colours(clusters: int) -> Rgb:
    return CLUSTER_COLOURS[np.linspace(0, 4, clusters).round().astype(int)]


@cache
def _font(size_px: int) -> ImageFont.FreeTypeFont:
    font = ImageFont.truetype(font_file(TEXT), size_px)
    font.set_variation_by_axes([500])
    return font


def _write(
    pen: ImageDraw.ImageDraw, xy: tuple[float, float], text: str, anchor: str, size_px: int
) -> None:
    pen.text(xy, text, "white", _font(size_px), anchor, stroke_width=2, stroke_fill="black")


def _scale_bar(
    pen: ImageDraw.ImageDraw, bottom: int, pixel_mm: float, width: int, text_px: int
) -> None:
    lengths_mm = [x * 10.0**power for power in range(-3, 3) for x in (1, 2, 5)]
    length_mm = max(x for x in lengths_mm if x <= max(pixel_mm * width / 3.5, lengths_mm[0]))
    text, gap = f"{length_mm:g} mm", text_px // 3
    x, y = gap, bottom - gap
    wide = max(length_mm / pixel_mm, pen.textlength(text, _font(text_px)))
    pen.rectangle((0, y - text_px - 1.5 * gap, wide + 2 * gap, bottom), "black")
    pen.rectangle((x, y - gap // 2, x + length_mm / pixel_mm, y), "white")
    _write(pen, (x, y - 1.3 * gap), text, "ls", text_px)
