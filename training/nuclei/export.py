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

from training.nuclei import tiles
from training.nuclei.network import OFFSET_UNIT_PX, NucleiNet, load
from training.nuclei.train import batches

CALIBRATION_BATCHES = 40


def _fold_stem(graph: onnx.GraphProto) -> None:
    """Run the first convolution on 2 × 2 pixels folded into 12 channels.

    It is the same function, but 8-bit kernels are slow on three channels.
    """
    stem = next(node for node in graph.node if node.op_type == "Conv")
    stored = next(each for each in graph.initializer if each.name == stem.input[1])
    weights = onnx.numpy_helper.to_array(stored)
    folded = weights.reshape(-1, 3, 3, 2, 3, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 3, 3)
    stored.CopyFrom(onnx.numpy_helper.from_array(folded, stored.name))
    inputs = ["folded", *stem.input[1:]]
    stem.CopyFrom(onnx.helper.make_node("Conv", inputs, stem.output, stem.name, pads=(1, 1, 1, 1)))
    fold = onnx.helper.make_node("SpaceToDepth", ["darkness"], ["folded"], "fold", blocksize=2)
    graph.node.insert(0, fold)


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
    _fold_stem(model.graph)
    onnx.save(model, path)


class Samples(quantization.CalibrationDataReader):
    """Training views, which set the range of each layer's values."""

    def __init__(self, labelled: list[tiles.Tile]) -> None:
        self._batches = islice(batches(labelled, 8, 128, [0]), CALIBRATION_BATCHES)

    def get_next(self) -> dict[str, Any] | None:
        views = next(self._batches, None)
        return None if views is None else {"darkness": views.darkness.numpy()}


def quantise(source: Path, target: Path, samples: Samples) -> None:
    nodes = onnx.load(source).graph.node
    # The heads stay in floating point: steps in the centre map would make ties between peaks.
    exact = [each.name for each in nodes if "_head" in each.name]
    quantization.quantize_static(
        source,
        target,
        samples,
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Resize"],
        nodes_to_exclude=exact,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # with 8-bit weights, sums overflow on processors without VNNI
        extra_options={"CalibMovingAverage": True},
    )
    _copy_for_resize(target)


def _doubling(source: str, target: str) -> list[onnx.NodeProto]:
    make = onnx.helper.make_node
    last, wide, tall, size, times, doubled, whole = (f"{target}/{i}" for i in range(7))
    return [
        make("Transpose", [source], [last], perm=(0, 2, 3, 1)),
        make("Concat", [last, last], [wide], axis=3),
        make("Concat", [wide, wide], [tall], axis=2),
        make("Shape", [last], [size]),
        make("Constant", [], [times], value_ints=(1, 2, 2, 1)),
        make("Mul", [size, times], [doubled]),
        make("Reshape", [tall, doubled], [whole]),
        make("Transpose", [whole], [target], perm=(0, 3, 1, 2)),
    ]


def _copy_for_resize(path: Path) -> None:
    """Double sizes by copying runs of channels, which is much faster than an 8-bit Resize.

    Nearest-neighbour sampling keeps the scale, so the integers can be copied as they are.
    """
    model = onnx.load(path)
    nodes = list(model.graph.node)
    for resize in [node for node in nodes if node.op_type == "Resize"]:
        before = next(node for node in nodes if node.output[0] == resize.input[0])
        after = next(node for node in nodes if resize.output[0] in node.input)
        place = nodes.index(after)
        nodes[place : place + 1] = _doubling(before.input[0], after.output[0])
        nodes.remove(before)
        nodes.remove(resize)
    graph = model.graph
    used = {name for node in nodes for name in node.input}
    nodes = [node for node in nodes if node.op_type != "Constant" or node.output[0] in used]
    constants = [each for each in graph.initializer if each.name in used]
    graph.CopyFrom(onnx.helper.make_graph(nodes, "nuclei", graph.input, graph.output, constants))
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--float", action="store_true", help="leave it in floating point")
    options = parser.parse_args()
    if options.float:
        write_float(load(options.weights), options.out)
        return
    labelled = tiles.consep(options.data, "train") + tiles.textures(options.data)
    with tempfile.TemporaryDirectory() as folder:
        exact = Path(folder, "float.onnx")
        write_float(load(options.weights), exact)
        quantise(exact, options.out, Samples(labelled))


if __name__ == "__main__":
    main()
