"""The pages of --report in a browser."""

import numpy as np
import onnx
import pytest

from harness.browser import opened
from harness.circle_file import CircleFile
from harness.tools import ROOT, call_tool, convert, run_tool

ENCODER = ROOT / "res/encoder/model.onnx"

LAYER = """
    mean_# = ReduceMean<axes=[-1]>(x_#)
    centred_# = Sub(x_#, mean_#)
    squares_# = Mul(centred_#, centred_#)
    variance_# = ReduceMean<axes=[-1]>(squares_#)
    padded_# = Add(variance_#, epsilon)
    deviation_# = Sqrt(padded_#)
    norm_# = Div(centred_#, deviation_#)
    mixed_# = MatMul(norm_#, weights_#)
    bent_# = Tanh(mixed_#)
    x_@ = Add(x_#, bent_#)
"""


def deep_model(path, layers, wrong_layer=None):
    body = "".join(LAYER.replace("#", str(i)).replace("@", str(i + 1)) for i in range(layers))
    ports = f"(float[1,6,8] x_0) => (float[1,6,8] x_{layers}) <float epsilon = {{0.001}}>"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> main {ports} {{{body}}}')
    for i in range(layers):
        weights = np.random.default_rng(i).standard_normal((8, 8), np.float32) / (9 if i == wrong_layer else 10)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"weights_{i}"))
    onnx.save(model, path)
    return path


def section(page, title):
    return page.locator("section", has=page.locator("h2", has_text=title))


def test_statistics_drawings_and_reasons(browser, tmp_path):
    report = tmp_path / "report.html"
    file = CircleFile(convert(ENCODER, tmp_path, f"--target npu --report {report}"))
    with opened(browser, report) as page:
        after = {row.split("\t")[0]: row.split("\t")[2] for row in page.locator("tbody tr").all_inner_texts()}
        assert after["operators"] == str(file.operator_counts().total())
        assert after["bytes transposed"] == f"{file.transposed_bytes():,}"

        norms = section(page, "Normalizations")
        assert norms.locator("h2 .count").inner_text() == "5"
        drawn = norms.locator("article").first.locator("svg")
        assert drawn.first.locator("text").all_text_contents().count("MEAN") == 2
        assert "INSTANCE_NORM" in drawn.last.locator("text").all_text_contents()
        text = norms.text_content()
        assert all(node.name in text for node in onnx.load(ENCODER).graph.node if node.op_type == "ReduceMean")

        assert section(page, "Transposes").text_content().count("stays because") == file.operator_counts()["TRANSPOSE"]


def test_a_declined_match_has_its_reason(browser, tmp_path):
    model = onnx.load(deep_model(tmp_path / "m.onnx", 1))
    model.graph.node[4].op_type = "Sub"
    onnx.save(model, tmp_path / "m.onnx")
    plain = tmp_path / "plain.circle"
    run_tool("onnx2circle", "--O0", tmp_path / "m.onnx", plain)
    printed = run_tool("circle2circle", "--O1", "--explain", "--report", tmp_path / "r.html", plain, tmp_path / "out")
    reasons = [
        line.removeprefix("declined ").replace('"', "") for line in printed.splitlines() if line.startswith("declined ")
    ]
    with opened(browser, tmp_path / "r.html") as page:
        assert len(reasons) == 1
        assert section(page, "Declined").locator(".headline span").all_inner_texts() == reasons


def test_a_thousand_operators_fit_a_few_screens(browser, tmp_path):
    report = tmp_path / "report.html"
    convert(deep_model(tmp_path / "m.onnx", 100), tmp_path, f"--target npu --report {report}")
    with opened(browser, report, viewport={"width": 1200, "height": 800}) as page:
        assert page.evaluate("document.documentElement.scrollHeight") < 4 * 800
        assert "100 ×" in section(page, "Outline").locator(".layer b").all_inner_texts()  # noqa: RUF001
        norms = section(page, "Normalizations")
        last = norms.get_by_text("deviation_57", exact=True)
        assert not last.is_visible()
        for summary in norms.locator("summary").all():
            summary.click()
        assert last.is_visible()


def test_the_plot_rises_at_the_first_divergence(browser, tmp_path):
    right, wrong = deep_model(tmp_path / "a.onnx", 8), deep_model(tmp_path / "b.onnx", 8, wrong_layer=5)
    report = tmp_path / "report.html"
    assert call_tool("value-test", "--report", report, right, convert(wrong, tmp_path, "--target npu")).returncode == 1
    with opened(browser, report) as page:
        assert page.locator(".verdict b").inner_text() == "Different"
        assert "mixed_5" in section(page, "First divergence").inner_text()
        first, bound = page.locator("circle.over").first, page.locator(".bound").bounding_box()["y"]
        assert first.text_content().startswith("mixed_5 ")
        assert first.bounding_box()["y"] < bound < page.locator("circle.within").first.bounding_box()["y"]


@pytest.mark.parametrize("tool", ["onnx2circle", "value-test"])
def test_narrow_and_dark(tool, browser, tmp_path):
    report = tmp_path / "report.html"
    run_tool(tool, "--report", report, ENCODER, convert(ENCODER, tmp_path))
    brightness = "name => getComputedStyle(document.body)[name].match(/\\d+/g).reduce((a, b) => a + +b, 0) / 765"
    with opened(browser, report, viewport={"width": 360, "height": 700}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        for scheme, sign in (("light", 1), ("dark", -1)):
            page.emulate_media(color_scheme=scheme)
            assert sign * (page.evaluate(brightness, "backgroundColor") - page.evaluate(brightness, "color")) > 0.7
