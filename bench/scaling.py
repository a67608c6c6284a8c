"""How the time of a conversion grows with the length of the graph."""

import re
import statistics
import tempfile
import time
from pathlib import Path

import onnx
from onnx import helper

from bench.contenders import run_tool

SHORT, LONG = 5_000, 50_000
MARK = 20  # The most that the long chain may take, as a multiple of the short one's time.


def write_chain(groups: int, path: Path) -> None:
    """Groups of Transpose, Tanh and the Transpose back."""
    nodes = []
    for group in range(groups):
        nodes += [
            helper.make_node("Transpose", [f"x{group}"], [f"t{group}"], perm=[0, 2, 3, 1]),
            helper.make_node("Tanh", [f"t{group}"], [f"u{group}"]),
            helper.make_node("Transpose", [f"u{group}"], [f"x{group + 1}"], perm=[0, 3, 1, 2]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, 3, 4, 5]) for n in (0, groups))
    graph = helper.make_graph(nodes, "chain", [first], [last])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def convert(model: Path) -> tuple[float, int]:
    """Returns the seconds taken, and the Transposes left."""
    start = time.perf_counter()
    report = run_tool("onnx2circle", model, model.with_suffix(".circle"))
    (left,) = re.findall(r"^transposes +\d+ +(\d+)$", report, re.MULTILINE)
    return time.perf_counter() - start, int(left)


def chain_scales(rounds: int) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short.onnx"), Path(scratch, "long.onnx")
        write_chain(SHORT, short)
        write_chain(LONG, long)
        results = [(convert(short), convert(long)) for _ in range(rounds)]
    ratio = statistics.median(slow / fast for (fast, _), (slow, _) in results)
    seconds = statistics.median(slow for _, (slow, _) in results)
    left = max(count for pair in results for _, count in pair)
    print(
        f"Chain of {LONG:,} Transpose, Tanh, Transpose groups: {seconds:.2f} s, "
        f"{ratio:.1f} times the time of {SHORT:,} (mark {MARK}), {left} Transposes left"
    )
    return ratio < MARK and left == 0
