"""Pictures by which a person can check an analysis."""

from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pathology import grid, palette
from pathology.analysis import SlideAnalysis
from pathology.morisita import contributions, horn_index, undefined_because
from pathology.nuclei import Kind
from pathology.palette import Colour
from pathology.phenotypes import TILE_UM, GraphTile, nearest_medoid, phenotype_ratios
from pathology.reference import Reference
from pathology.slide import Rgb
from pathology.tessellation import Tessellation, tessellate
from pathology.tissue import SOLID, Tissue

Legend = Sequence[tuple[str, Colour]]
Labels = NDArray[np.integer]

PANEL_PX = 1_000
LINE_PX = 30
LEGEND_COLUMN_PX = 330


def overview(found: SlideAnalysis, way: Tessellation = Tessellation.SQUARES) -> Image.Image:
    """The slide, its tissue with the bed, its nuclei, and each square's share of the index."""
    base = _Base(found)
    panels = [
        base.captioned(base.rgb, f"{found.stain.label} slide. For research use.", []),
        _tissue(base, found),
        _nuclei(base, found),
        _shares(base, found, way),
    ]
    width, height = max(x.width for x in panels), max(x.height for x in panels)
    page = Image.new("RGB", (2 * width, 2 * height), "white")
    for number, panel in enumerate(panels):
        page.paste(panel, (number % 2 * width, number // 2 * height))
    return page


def phenotype_map(
    found: SlideAnalysis, tiles: Sequence[GraphTile], reference: Reference
) -> Image.Image:
    base = _Base(found)
    if not tiles:
        return base.captioned(base.rgb, f"No phenotypes. {found.unusable or ''}", [])
    labels = np.full(grid.grid_shape(found.extent_um + grid.WINDOW_UM, TILE_UM), -1)
    labels[[x.row for x in tiles], [x.column for x in tiles]] = nearest_medoid(
        tiles, reference.medoids
    )
    ratios = phenotype_ratios(tiles, reference.medoids)
    legend = [
        (f"{name.replace('_', ' ')}, {ratio:.0%}", colour)
        for name, ratio, colour in zip(
            reference.phenotypes, ratios, cycle(palette.PHENOTYPE_COLOURS)
        )
    ]
    shown = np.where(base.spread(np.isin(found.tissue, SOLID)), base.spread(labels, TILE_UM), -1)
    return base.captioned(base.tinted(shown, [x for _, x in legend]), "Phenotypes", legend)


class _Base:
    """The part of the slide that holds tissue, at the size of a panel."""

    def __init__(self, found: SlideAnalysis) -> None:
        shown = found.tissue != Tissue.BACKGROUND
        left, top, width, height = cv2.boundingRect((shown | ~shown.any()).astype("u1"))
        corners_um = grid.WINDOW_UM * np.array([[left, top], [left + width, top + height]])
        self.origin_um, end_um = corners_um = np.minimum(corners_um, found.extent_um)
        self.pixel_um = (end_um - self.origin_um).max() / PANEL_PX
        size = np.maximum(1, np.rint((end_um - self.origin_um) / self.pixel_um)).astype(int)
        scale = len(found.thumbnail) / len(found.tissue) / grid.WINDOW_UM
        box = tuple(corners_um.ravel() * scale)
        self.rgb = np.asarray(Image.fromarray(found.thumbnail).resize(tuple(size), box=box))
        self._pale = 255 - (255 - self.rgb.mean(axis=2, keepdims=True)) * 0.6

    def spread(self, plane: NDArray, side_um: float = grid.WINDOW_UM) -> NDArray:
        """A map's value at each pixel."""
        rows, columns = (
            ((start_um + (np.arange(pixels) + 0.5) * self.pixel_um) // side_um).astype(int)
            for start_um, pixels in zip(self.origin_um[::-1], self.rgb.shape[:2], strict=True)
        )
        return plane.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    def tinted(self, labels: Labels, colours: Sequence[Colour] | Rgb) -> Rgb:
        """A label of -1 stays grey."""
        tint = np.array([*colours, palette.WHITE])[labels]
        mixed = 0.6 * tint + 0.4 * self._pale
        return np.where(labels[..., None] < 0, self._pale, mixed).astype(np.uint8)

    def captioned(self, rgb: Rgb, title: str, legend: Legend) -> Image.Image:
        columns, height = PANEL_PX // LEGEND_COLUMN_PX, len(rgb)
        lines = 3 + -(-len(legend) // columns)
        panel = Image.new("RGB", (PANEL_PX + LINE_PX, height + LINE_PX * lines), "white")
        left, pen, font = LINE_PX // 2, ImageDraw.Draw(panel), ImageFont.load_default(20)
        panel.paste(Image.fromarray(rgb), (left, LINE_PX + 8))
        pen.text((left, 8), title, "black", font)
        bar_um, y = 10 ** np.floor(np.log10(self.pixel_um * PANEL_PX / 3)), height + 2 * LINE_PX - 5
        pen.line((left, y, left + bar_um / self.pixel_um, y), "black", 4)
        pen.text(
            (left + bar_um / self.pixel_um + 8, y), f"{bar_um / 1000:g} mm", "black", font, "lm"
        )
        for number, (name, colour) in enumerate(legend):
            x, top = (
                left + number % columns * LEGEND_COLUMN_PX,
                y + (1 + number // columns) * LINE_PX,
            )
            pen.rectangle((x, top - 9, x + 18, top + 9), colour)
            pen.text((x + 26, top), name, "black", font, "lm")
        return panel


def _edge(labels: NDArray) -> NDArray[np.bool_]:
    return cv2.morphologyEx(labels.astype("f4"), cv2.MORPH_GRADIENT, np.ones((3, 3), "u1")) > 0


def _tissue(base: _Base, found: SlideAnalysis) -> Image.Image:
    legend = [(x.name.lower().replace("_", " "), y) for x, y in palette.TISSUE_COLOURS.items()]
    rgb = base.tinted(base.spread(found.tissue).astype(int) - 1, [x for _, x in legend])
    rgb[_edge(base.spread(found.regions.margin))] = palette.MARGIN_COLOUR
    rgb[_edge(base.spread(found.regions.bed))] = palette.BED_COLOUR
    legend += [
        ("edge of the bed", palette.BED_COLOUR),
        ("edge of the margin", palette.MARGIN_COLOUR),
    ]
    return base.captioned(rgb, "Tissue and tumour bed", legend)


def _nuclei(base: _Base, found: SlideAnalysis) -> Image.Image:
    """Of nuclei that share a pixel any may show, so that no kind looks commoner than it is."""
    rgb, cells = base.tinted(np.full(base.rgb.shape[:2], -1), []), found.nuclei
    order = np.random.default_rng(0).permutation(len(cells.kind))
    rows, columns = grid.places(cells.xy_um[order] - base.origin_um, base.pixel_um)
    colours = np.array([palette.KIND_COLOURS[each] for each in Kind], np.uint8)[cells.kind[order]]
    radius = min(5, int(3 / base.pixel_um))
    for dy, dx in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if (dy - radius) ** 2 + (dx - radius) ** 2 <= radius**2 + 1:
            y, x = rows + dy - radius, columns + dx - radius
            within = (y >= 0) & (y < rgb.shape[0]) & (x >= 0) & (x < rgb.shape[1])
            rgb[y[within], x[within]] = colours[within]
    legend = [(x.name.lower(), y) for x, y in palette.KIND_COLOURS.items()]
    return base.captioned(rgb, "Nuclei, where they were sought", legend)


def _shares(base: _Base, found: SlideAnalysis, way: Tessellation) -> Image.Image:
    tiles = tessellate(found.nuclei, found.regions, way)
    counts = np.array([(x.tumour, x.immune) for x in tiles.counts], int).reshape(-1, 2)
    if reason := found.unusable or undefined_because(counts):
        return base.captioned(base.rgb, f"No Morisita-Horn index. {reason}", [])
    shares = contributions(counts) / (horn_index(counts) or 1)
    most = shares.max() or 1

    def colours(values: NDArray[np.float64]) -> Rgb:
        levels = (255 * values[:, None] / most).astype("u1")
        return np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), np.uint8)[:, 0, ::-1]

    owners = base.spread(tiles.owners, tiles.side_um)
    rgb = base.tinted(owners, colours(shares))
    if base.pixel_um < 16:
        rgb[_edge(owners)] = palette.WHITE
    steps = np.linspace(0, most, 3)
    legend = [
        (f"{100 * x:.3g}%", tuple(y)) for x, y in zip(steps, colours(steps).tolist(), strict=True)
    ]
    title = f"Shares of this slide's Morisita-Horn index, which is {horn_index(counts):.3f}"
    return base.captioned(rgb, title, legend)
