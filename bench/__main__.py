"""Prints each comparison as a ratio from one run. Exits with 1 if one falls short of its mark."""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.contenders import ROOT, circlet, onnx_runtime
from bench.scaling import chain_scales


@dataclass(frozen=True)
class Comparison:
    title: str
    model: Path
    flags: tuple[str, ...]
    input_shape: tuple[int, ...]
    threads: int
    mark: float  # The least that our speed may be, as a multiple of ONNX Runtime's.


COMPARISONS = [
    Comparison(
        title="LayerNorm [1,16384,128], 1 thread",
        model=ROOT / "res/layernorm_16384x128_opset17/model.onnx",
        flags=("--fuse_layernorm",),
        input_shape=(1, 16384, 128),
        threads=1,
        mark=1.3,
    ),
]


def reaches_mark(comparison: Comparison, rounds: int) -> bool:
    inputs = [np.random.default_rng(0).standard_normal(comparison.input_shape, dtype=np.float32)]
    times = []
    with tempfile.TemporaryDirectory() as scratch:
        ours = circlet(comparison.model, comparison.flags, inputs, comparison.threads, Path(scratch))
        theirs = onnx_runtime(comparison.model, inputs, comparison.threads)
        for _ in range(rounds):
            (our_time, our_output), (their_time, their_output) = ours(), theirs()
            np.testing.assert_allclose(our_output, their_output, rtol=0, atol=1e-4 * float(np.ptp(their_output)))
            times.append((our_time, their_time))
    our_time, their_time = (statistics.median(column) for column in zip(*times, strict=True))
    ratios = [slow / fast for fast, slow in times]
    ratio = statistics.median(ratios)
    print(
        f"{comparison.title}: Circlet {our_time:.3f} ms, ONNX Runtime {their_time:.3f} ms, "
        f"{ratio:.2f} times its speed (rounds {min(ratios):.2f} to {max(ratios):.2f}, mark {comparison.mark})"
    )
    return ratio >= comparison.mark


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="how often the contenders take turns")
    rounds = parser.parse_args().rounds
    reached = [reaches_mark(comparison, rounds) for comparison in COMPARISONS] + [chain_scales(min(rounds, 3))]
    return 0 if all(reached) else 1


if __name__ == "__main__":
    sys.exit(main())
