"""Segment Anything 2 as a peer of the draft. It needs torch and transformers."""

from functools import partial
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
import transformers
from numpy.typing import NDArray
from scipy import interpolate

from benchmarks.outline_peers import OUTERMOST, Point, Region
from ecorad.drafting.surface import USUAL_AXES

WINDOW_HU = (-100, 200)
RGB_MEAN, RGB_SD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Sam:
    """Prompted with the line on its slice, then on each next slice with the last outline's box.

    It takes axial scans. It sees `views` slices for each half line, enlarged to `side` pixels, and
    those between are interpolated. The crop and the embeddings are kept until the image changes.
    """

    def __init__(self, name: str, views: float, side: int) -> None:
        torch.set_num_threads(1)
        config = transformers.Sam2Config.from_pretrained(name)
        config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // n] * 2 for n in (4, 8, 16)]
        self.model = transformers.Sam2Model.from_pretrained(name, config=config).eval()
        self.views, self.side = views, side
        self.image: sitk.Image | None = None

    def __call__(self, image: sitk.Image, start_mm: Point, end_mm: Point) -> sitk.Image:
        region = Region(image, start_mm, end_mm)
        line, scan = region.line, region.scan
        middle = np.round(scan.index(line.centre_mm)).astype(int)
        if image is not self.image:
            self.image, self.embeddings = image, dict[int, Any]()
            reach = int(2 * line.radius_mm / scan.spacing_mm[1])
            self.crop = tuple(slice(max(at - reach, 0), at + reach) for at in middle[1:])
            self.stride = max(round(line.radius_mm / self.views / scan.spacing_mm[0]), 1)
        origin = [part.start for part in self.crop]

        def pixels(places: Any) -> Any:
            return (scan.index(line.to_mm(np.array(places)))[:, 1:] - origin)[:, ::-1]

        turns = np.linspace(0, 2 * np.pi, 60)
        ellipse = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns]) * USUAL_AXES
        points = pixels([[-0.6, 0, 0], [0, 0, 0], [0.6, 0, 0]])
        found = {middle[0]: self._mask(scan.hu, middle[0], pixels(ellipse), points)}
        for step in (self.stride, -self.stride):
            z, last = middle[0] + step, found[middle[0]]
            while last.any() and 0 <= z - region.corner[0] < len(region.box.hu):
                held = np.argwhere(last)[:, ::-1]
                mask = self._mask(scan.hu, z, held, held.mean(axis=0, keepdims=True))
                if (mask & last).sum() < 0.4 * (mask | last).sum():
                    break  # it has lost the tumour, or jumped to something else
                found[z] = last = mask
                z += step
            found[z] = np.zeros_like(last)
        seen = sorted(found)
        between = interpolate.make_interp_spline(seen, [found[z] for z in seen], k=1)
        whole = np.zeros(scan.hu.shape, bool)
        whole[:, *self.crop] = between(np.clip(np.arange(len(whole)), seen[0], seen[-1])) >= 0.5
        inside = whole[tuple(map(slice, region.corner, region.corner + region.box.hu.shape))]
        return region.outline(inside & region.within(OUTERMOST) & region.tissue())

    def _mask(self, hu: NDArray[Any], z: int, boxed: Any, points: Any) -> NDArray[np.bool_]:
        """The best mask for the box around `boxed` and for `points`, both in pixels (x, y)."""
        grey = torch.tensor(np.interp(hu[z][self.crop], WINDOW_HU, (0, 1))).float()
        scale = self.side / np.array(grey.shape[::-1])
        box = np.array([boxed.min(axis=0), boxed.max(axis=0) + 1]) * scale
        resized = partial(torch.nn.functional.interpolate, mode="bilinear")
        with torch.inference_mode():
            if z not in self.embeddings:
                picture = (resized(grey[None, None], self.side) - RGB_MEAN) / RGB_SD
                self.embeddings[z] = self.model.get_image_embeddings(picture)
            logits = self.model(
                image_embeddings=self.embeddings[z],
                input_boxes=torch.tensor(box).float().reshape(1, 1, 4),
                input_points=torch.tensor((points + 0.5) * scale).float()[None, None],
                input_labels=torch.ones(1, 1, len(points), dtype=torch.int),
                multimask_output=False,
            ).pred_masks
            return resized(logits[0], grey.shape)[0, 0].numpy() > 0
