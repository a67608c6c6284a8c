"""Each function runs a Circle or TFLite file on a list of arrays and returns its outputs."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from ai_edge_litert import interpreter as litert

from harness.circle_file import CircleFile, Code
from harness.decomposition import decompose
from harness.tools import run_tool


def run_litert(path, inputs):
    file = decompose(CircleFile(path), {"INSTANCE_NORM", "RMS_NORM"})
    file.model.version = 3
    for code in file.model.operatorCodes or []:
        code.version = 2 if code.builtinCode == Code.BROADCAST_TO else 1  # the oldest that LiteRT has
    session = litert.Interpreter(
        model_content=file.to_bytes(b"TFL3"),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    return _run_session(session, file.main.inputs, inputs)


def _run_session(session, ports, inputs):
    feed = {int(index): value for index, value in zip(ports, inputs, strict=True)}
    for index, value in feed.items():
        session.resize_tensor_input(index, value.shape, strict=True)
    session.allocate_tensors()
    for index, value in feed.items():
        session.set_tensor(index, value)
    session.invoke()
    return [session.get_tensor(port["index"]) for port in session.get_output_details()]


def run_tflite(path, inputs, *, delegates=True):
    """The file as it is, and by default with XNNPACK, as a user runs it."""
    resolver = litert.OpResolverType.AUTO if delegates else litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    session = litert.Interpreter(str(path), experimental_op_resolver_type=resolver)
    return _run_session(session, [port["index"] for port in session.get_input_details()], inputs)


def _infer_on_onert(path, inputs):
    import onert

    return [np.array(output) for output in onert.infer.session(str(path)).infer(inputs)]


def run_onert(path, inputs):
    file = CircleFile(path)
    if file.operator_counts()["INSTANCE_NORM"]:
        path = path.with_suffix(".decomposed.circle")
        path.write_bytes(decompose(file, {"INSTANCE_NORM"}).to_bytes())
    # In a process of its own, because onert aborts on what it cannot run.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(_infer_on_onert, path, inputs).result()


def _infer_on_micro(path, inputs):
    from tflite_micro.python.tflite_micro import runtime

    session = runtime.Interpreter.from_bytes(path.read_bytes(), arena_size=32 << 20)
    for position, value in enumerate(inputs):
        session.set_input(np.array(value, session.get_input_details(position)["dtype"], order="C"), position)
    session.invoke()
    return [np.array(session.get_output(position)) for position in range(len(CircleFile(path).main.outputs))]


def run_micro(path, inputs):
    """In a process of its own too. It has no int64, so the inputs take the types of the file."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(_infer_on_micro, path, inputs).result()


def run_circlet(path, inputs, *flags):
    for position, value in enumerate(inputs):
        np.save(f"{path}.input{position}.npy", value)
    run_tool("circle-interpreter", *flags, path, f"{path}.input", f"{path}.output.npy")
    files = path.parent.glob(f"{path.name}.output*.npy")
    return [np.load(file) for file in sorted(files, key=lambda file: (len(file.name), file.name))]
