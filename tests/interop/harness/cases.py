"""ONNX models with inputs and the right outputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 1e-4


@dataclass
class Case:
    model: Path
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]

    def check(self, results, tolerance=TOLERANCE):
        """Floats may be off by `tolerance` of the output's largest finite value. All else must be equal."""
        for result, right in zip(results, self.outputs, strict=True):
            scale = np.abs(right[np.isfinite(right)]).max(initial=0) if right.dtype.kind == "f" else 0
            if scale:
                np.testing.assert_allclose(result, right, rtol=0, atol=tolerance * scale, strict=True)
            else:
                np.testing.assert_array_equal(result, right, strict=True)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def sqnr(result, right):
    return 10 * np.log10(np.sum(right**2) / np.sum((result - right) ** 2))


def stored_case(folder):
    """From a folder with model.onnx and test_data_set_0."""

    def read(kind):
        files = sorted((folder / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda file: (len(file.name), file.name))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(file)).copy() for file in files]

    return Case(folder / "model.onnx", read("input"), read("output"))


def answered_case(model, inputs):
    """With the answer of ONNX Runtime, its optimizer off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    feed = {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=True)}
    return Case(model, inputs, session.run(None, feed))


def text_case(folder, graph, inputs, *, constants=None, opset=17):
    """From ONNX's text syntax, such as `(float[2,3] x) => (float[2,3] y) { y = Mul(x, w) }`."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> main {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in (constants or {}).items())
    onnx.save(model, folder / "model.onnx")
    return answered_case(folder / "model.onnx", inputs)
