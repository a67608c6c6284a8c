"""The ONNX files that Circlet writes, on ONNX Runtime's CPU kernels and on Qualcomm's emulator of the HTP."""

from collections import Counter
from functools import cache

import onnx
import onnxruntime

CONVERSIONS = {"QuantizeLinear", "DequantizeLinear"}


def operator_counts(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def _run_session(session, inputs):
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})


def _options():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # Errors only.
    return options


def run_onnx(path, inputs):
    """After ONNX's full check, and with no fusion. Any failure is a RuntimeError."""
    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        onnx.checker.check_model(path, full_check=True)
        return _run_session(onnxruntime.InferenceSession(path, options), inputs)
    except Exception as error:
        raise RuntimeError(error) from error


@cache
def _qnn():
    import onnxruntime_qnn as qnn

    onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    device = next(device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME)
    return device, qnn.get_qnn_htp_path()


def run_htp(path, inputs):
    """On an emulated SM8650. It fails unless the whole model becomes one part for the NPU."""
    device, library = _qnn()
    options, compiled = _options(), path.with_suffix(".compiled.onnx")
    chip = {"backend_path": library, "soc_model": "57", "htp_arch": "75", "offload_graph_io_quantization": "0"}
    options.add_provider_for_devices([device], chip)
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(compiled))
    session = onnxruntime.InferenceSession(path, options)
    assert operator_counts(compiled) == {"EPContext": 1}
    return _run_session(session, inputs)
