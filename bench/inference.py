"""Whole networks: in our interpreter beside ONNX Runtime, and our file on onert beside TICO's."""

from functools import partial

from bench.contenders import circle_interpreter, convert, on_onert, onnx_runtime
from bench.contest import Goal, Result, Series, Setting, compare, take_turns
from bench.networks import NETWORKS, model_file, stored_job

THREADS = {1: "1 thread", 2: "2 threads"}


def in_interpreter(name: str, threads: int, setting: Setting) -> list[Result]:
    source, converted = model_file(name, setting.models), setting.scratch / "model.circle"
    convert(source, converted)
    job = stored_job(source)
    contenders = [circle_interpreter(converted, job, "--threads", threads), onnx_runtime(source, job, threads)]
    ours, theirs = take_turns(contenders, setting.rounds)
    return [compare(f"{NETWORKS[name].title}, {THREADS[threads]}", "ONNX Runtime", ours, theirs, Goal(1))]


def for_onert(name: str, setting: Setting) -> list[Result]:
    source, converted = model_file(name, setting.models), setting.scratch / "model.circle"
    convert(source, converted, "--target", "onert")
    by_tico = model_file(name, setting.models, by_tico=True)
    contenders = [on_onert(converted, stored_job(source)), on_onert(by_tico, stored_job(by_tico))]
    ours, theirs = take_turns(contenders, setting.rounds, min_runs=1)
    return [compare(f"{NETWORKS[name].title} on onert", "TICO's file", ours, theirs, Goal(1))]


SERIES = [
    *(
        Series(
            {f"interpreter/{threads}/{name}": partial(in_interpreter, name, threads) for name in NETWORKS},
            f"Geometric mean, {label}",
            Goal(1.25),
        )
        for threads, label in THREADS.items()
    ),
    Series(
        {f"onert/{name}": partial(for_onert, name) for name in ("vit_base", "resnet50", "whisper_tiny")},
        "Geometric mean on onert",
        Goal(1.2),
    ),
]
