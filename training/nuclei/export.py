"""Write a trained network as 8-bit ONNX: python -m training.nuclei.export DATA IN OUT.onnx."""

import argparse
import copy
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime import quantization

from training.nuclei import layout, tiles
from training.nuclei.network import OFFSET_UNIT_PX, NucleiNet, load
from training.nuclei.train import batches

CALIBRATION_BATCHES = 40


def write_float(network: NucleiNet, path: Path) -> None:
    """Write ONNX that takes any height and width divisible by 16, and gives offsets in pixels."""
    network = copy.deepcopy(network).eval()
    for values in network.shape_head.parameters():
        values.data[8:] *= OFFSET_UNIT_PX
    torch.onnx.export(
        network,
        (torch.zeros(1, 3, 64, 64),),
        path,
        input_names=["darkness"],
        output_names=["shape", "label"],
        dynamic_axes={"darkness": {0: "pictures", 2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    layout.fold_stem(model.graph)
    onnx.save(model, path)


class Samples(quantization.CalibrationDataReader):
    """Training views, which set the range of each layer's values."""

    def __init__(self, labelled: list[tiles.Tile]) -> None:
        self._batches = islice(batches(labelled, 8, 128, [0]), CALIBRATION_BATCHES)

    def get_next(self) -> dict[str, Any] | None:
        views = next(self._batches, None)
        return None if views is None else {"darkness": views.darkness.numpy()}


def quantise(source: Path, target: Path, samples: Samples) -> None:
    quantization.quantize_static(
        source,
        target,
        samples,
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Resize"],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # with 8-bit weights, sums overflow on processors without VNNI
        extra_options={"CalibMovingAverage": True},
    )
    model = onnx.load(target)
    layout.keep_bytes(model.graph)
    onnx.save(model, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    labelled = tiles.consep(options.data, "train") + tiles.textures(options.data)
    with tempfile.TemporaryDirectory() as folder:
        exact = Path(folder, "float.onnx")
        write_float(load(options.weights), exact)
        quantise(exact, options.out, Samples(labelled))


if __name__ == "__main__":
    main()
