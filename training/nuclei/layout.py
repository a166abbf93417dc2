"""Rewrites the network's ONNX graph into forms that ONNX Runtime runs faster on a CPU.

Its 8-bit kernels keep channels last, as pictures do, so every change of layout is waste.
"""

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_graph, make_node, make_tensor_value_info
from onnx.numpy_helper import from_array, to_array

from pathology.nuclei import OUTPUT_STEP, OUTPUT_ZERO

CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _stored(graph: onnx.GraphProto, name: str) -> TensorProto:
    return next(each for each in graph.initializer if each.name == name)


def fold_stem(graph: onnx.GraphProto) -> None:
    """Run the first convolution on 2 × 2 pixels folded into 12 channels.

    It is the same function, but 8-bit kernels are slow on three channels.
    """
    stem = next(node for node in graph.node if node.op_type == "Conv")
    stored = _stored(graph, stem.input[1])
    weights = to_array(stored).reshape(-1, 3, 3, 2, 3, 2).transpose(0, 3, 5, 1, 2, 4)
    stored.CopyFrom(from_array(weights.reshape(-1, 12, 3, 3), stored.name))
    inputs = ["folded", *stem.input[1:]]
    stem.CopyFrom(make_node("Conv", inputs, stem.output, stem.name, pads=(1, 1, 1, 1)))
    graph.node.insert(0, make_node("SpaceToDepth", ["darkness"], ["folded"], "fold", blocksize=2))


def _doubling(source: str, target: str) -> list[onnx.NodeProto]:
    """Double sizes by copying runs of channels, which is much faster than an 8-bit Resize."""
    last, wide, tall, size, times, doubled, whole = (f"{target}/{i}" for i in range(7))
    return [
        make_node("Transpose", [source], [last], perm=CHANNELS_LAST),
        make_node("Concat", [last, last], [wide], axis=3),
        make_node("Concat", [wide, wide], [tall], axis=2),
        make_node("Shape", [last], [size]),
        make_node("Constant", [], [times], value_ints=(1, 2, 2, 1)),
        make_node("Mul", [size, times], [doubled]),
        make_node("Reshape", [tall, doubled], [whole]),
        make_node("Transpose", [whole], [target], perm=CHANNELS_FIRST),
    ]


def _fix_scale(graph: onnx.GraphProto, node: onnx.NodeProto, step: float, zero: int) -> None:
    for name, value in zip(node.input[1:], (np.float32(step), np.uint8(zero)), strict=True):
        _stored(graph, name).CopyFrom(from_array(np.array(value), name))


def keep_bytes(graph: onnx.GraphProto) -> None:
    """Give a quantised graph the input and the outputs of `pathology.folding`."""
    makers = {node.output[0]: node for node in graph.node}
    names, nodes = [each.name for each in graph.output], []
    for node in graph.node:
        if node.op_type == "QuantizeLinear" and node.input[0] == "folded":
            _fix_scale(graph, node, 1 / 255, 0)
            nodes.append(make_node("Transpose", ["darkness"], node.output, perm=CHANNELS_FIRST))
        elif node.output[0] in names:
            _fix_scale(graph, node, OUTPUT_STEP, OUTPUT_ZERO)
            nodes.append(make_node("Transpose", node.input[:1], node.output, perm=CHANNELS_LAST))
        elif node.op_type == "QuantizeLinear" and makers[node.input[0]].op_type == "Resize":
            # Nearest-neighbour sampling keeps the scale, so the integers can be copied.
            before = makers[makers[node.input[0]].input[0]]
            nodes += _doubling(before.input[0], node.output[0])
        else:
            nodes.append(node)
    used, kept = set(names), []
    for node in reversed(nodes):
        if node.output[0] in used:
            used.update(node.input)
            kept.append(node)
    darkness = make_tensor_value_info("darkness", TensorProto.UINT8, [1, "rows", "columns", 12])
    outputs = [make_tensor_value_info(name, TensorProto.UINT8, [None] * 4) for name in names]
    constants = [each for each in graph.initializer if each.name in used]
    graph.CopyFrom(make_graph(kept[::-1], "nuclei", [darkness], outputs, constants))
