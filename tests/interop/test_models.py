"""Whole models keep their values, with their LayerNorms left alone and rewritten for an NPU."""

import numpy as np
import onnx
import pytest

from harness.cases import answered_case, normal, stored_case, text_case
from harness.circle_file import CircleFile
from harness.exports import ARCHITECTURES, EXPORTERS, exported_case
from harness.runtimes import run_circlet, run_litert, run_onert
from harness.tools import ROOT, convert, run_tool

NPU = "--fuse_layernorm --ln_to_instnorm"
SAMPLES = ["encoder", *sorted(folder.name for folder in ROOT.glob("res/layernorm*"))]
EXPORTS = [f"{name}.{exporter}" for name in ARCHITECTURES for exporter in EXPORTERS]


def case_named(name):
    if name in EXPORTS:
        return exported_case(*name.split("."))
    folder = ROOT / "res" / name
    if (folder / "test_data_set_0").exists():
        return stored_case(folder)
    ports = onnx.load(folder / "model.onnx").graph.input
    shapes = [[dim.dim_value for dim in port.type.tensor_type.shape.dim] for port in ports]
    return answered_case(folder / "model.onnx", [normal(*shape) for shape in shapes])


def norms_in(name):
    if name in EXPORTS:
        return ARCHITECTURES[name.split(".")[0]].norms
    return 5 if name == "encoder" else 1


def convert_and_check(case, folder, flags="", *, two_steps=False):
    path = convert(case.model, folder, flags, two_steps=two_steps)
    file, graph = CircleFile(path), onnx.load(case.model).graph
    file.check_container()
    assert file.port_names() == [port.name for port in (*graph.input, *graph.output)]
    assert not any(name.startswith("CUSTOM") for name in file.operator_counts())
    case.check(run_litert(path, case.inputs))
    case.check(run_circlet(path, case.inputs))
    return file


@pytest.mark.parametrize("name", SAMPLES + EXPORTS)
def test_without_flags(name, tmp_path):
    file = convert_and_check(case_named(name), tmp_path)
    assert file.operator_counts().keys().isdisjoint({"INSTANCE_NORM", "RMS_NORM"})


@pytest.mark.parametrize("two_steps", [False, True], ids=["one_step", "two_steps"])
@pytest.mark.parametrize("name", SAMPLES + EXPORTS)
def test_every_layernorm_becomes_an_instance_norm(name, two_steps, tmp_path):
    case = case_named(name)
    file = convert_and_check(case, tmp_path, NPU, two_steps=two_steps)
    assert file.operator_counts()["INSTANCE_NORM"] == norms_in(name)
    assert file.ranks_into("INSTANCE_NORM") == {4}
    run_tool("value-test", case.model, tmp_path / "model.circle")


@pytest.mark.parametrize("flags", ["", NPU], ids=["plain", "npu"])
@pytest.mark.parametrize("name", [name for name in SAMPLES + EXPORTS if name.startswith(("layernorm", "vit"))])
def test_on_onert(name, flags, tmp_path):
    case = case_named(name)
    case.check(run_onert(convert(case.model, tmp_path, flags), case.inputs))


def test_npu_form_scales_along_the_normalized_axis(tmp_path):
    # With as many rows as columns, a scale along the wrong axis would still run.
    graph = "(float[2,4,4] x) => (float[2,4,4] y) { y = LayerNormalization(x, scale, shift) }"
    constants = {"scale": np.float32([1, 2, 3, 4]), "shift": np.float32([0, -1, 5, 2])}
    case = text_case(tmp_path, graph, [normal(2, 4, 4)], constants=constants)
    file = convert_and_check(case, tmp_path, NPU)
    assert file.max_rank() == 4
    assert file.transposed_bytes() == 2 * case.inputs[0].nbytes
