"""What onnx2circle and value-test cost, from the start of the process to its end."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import onnx
from onnx import helper

from bench.contenders import BIN, circle_interpreter, convert, run, timed
from bench.contest import Contender, Goal, Result, Series, Setting, compare, take_turns
from bench.networks import NETWORKS, model_file, smollm2_file, stored_job

NPU = ("--target", "npu", "--mute_warnings")
SHORT_CHAIN, LONG_CHAIN = 5_000, 50_000
MAX_SLOW_ROUNDS = 3


def writing(result: Path, action: Callable[[], object]) -> Contender:
    """Takes the file away after a run, so that the next does not pay for freeing it."""
    once = timed(action, lambda _: result.unlink())
    return lambda _: once(1)


def conversion(name: str, setting: Setting) -> list[Result]:
    if name in NETWORKS:
        return converting_file(NETWORKS[name].title, model_file(name, setting.models), NPU, setting)
    return converting_file("SmolLM2-135M", smollm2_file(setting.models), (*NPU, "--kv_cache=256"), setting)


def converting_file(title: str, source: Path, flags: Sequence[str], setting: Setting) -> list[Result]:
    result = setting.scratch / "result"
    converting = writing(result, partial(convert, source, result, *flags))
    # cp might share the blocks of the file, and read nothing.
    copying = writing(result, partial(run, "dd", f"if={source}", f"of={result}", "bs=1M", "status=none"))
    ours, theirs = take_turns([converting, copying], setting.rounds)

    kibibytes = setting.scratch / "peak"
    run("time", "--format=%M", f"--output={kibibytes}", BIN / "onnx2circle", *flags, source, result)
    peak, size = int(kibibytes.read_text()) * 1024, source.stat().st_size
    what = f"Converting {title} for the NPU"
    return [
        compare(what, "copying the file", ours, theirs, Goal(1.5, "time")),
        Result(what, "the file", peak / size, Goal(1.5, "memory"), f"{peak / 1e6:.0f} MB and {size / 1e6:.0f} MB"),
    ]


def value_test(name: str, setting: Setting) -> list[Result]:
    source, plain, npu = (
        model_file(name, setting.models),
        setting.scratch / "plain.circle",
        setting.scratch / "npu.circle",
    )
    convert(source, plain)
    convert(source, npu, *NPU)
    inference = circle_interpreter(plain, stored_job(source), "--threads", os.cpu_count())  # as value-test takes
    contenders = [timed(partial(run, BIN / "value-test", source, npu)), lambda runs: inference(max(runs, 3))]
    ours, theirs = take_turns(contenders, min(setting.rounds, MAX_SLOW_ROUNDS), min_runs=1)
    return [compare(f"value-test on {NETWORKS[name].title}", "one inference", ours, theirs, Goal(100, "time"))]


def converting_chain(groups: int, scratch: Path) -> Contender:
    """Groups of Transpose, Tanh and the Transpose back."""
    nodes = []
    for group in range(groups):
        nodes += [
            helper.make_node("Transpose", [f"x{group}"], [f"t{group}"], perm=[0, 2, 3, 1]),
            helper.make_node("Tanh", [f"t{group}"], [f"u{group}"]),
            helper.make_node("Transpose", [f"u{group}"], [f"x{group + 1}"], perm=[0, 3, 1, 2]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, 3, 4, 5]) for n in (0, groups))
    graph, source = helper.make_graph(nodes, "chain", [first], [last]), scratch / f"chain{groups}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), source)

    def check(counts: dict[str, int]) -> None:
        if counts["transposes"]:
            raise AssertionError(f"{counts['transposes']} Transposes are left in the chain")

    return timed(partial(convert, source, source.with_suffix(".circle")), check)


def chain(setting: Setting) -> list[Result]:
    contenders = [converting_chain(groups, setting.scratch) for groups in (LONG_CHAIN, SHORT_CHAIN)]
    long, short = take_turns(contenders, min(setting.rounds, MAX_SLOW_ROUNDS), min_runs=1)
    what = f"Converting a chain of {3 * LONG_CHAIN:,} nodes"
    return [compare(what, "a tenth of it", long, short, Goal(12, "time"))]


SERIES = [
    Series(
        {f"convert/{name}": partial(conversion, name) for name in ("vit_base", "gpt2", "smollm2")}
        | {"convert/chain": chain}
    ),
    Series({"value-test/vit_base": partial(value_test, "vit_base")}),
]
