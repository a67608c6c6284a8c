"""Pictures and sounds as inputs, beside Pillow, Transformers, ONNX Runtime and LiteRT."""

import json
import struct
import wave
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness.browser import opened
from harness.cases import answered_case, normal, sqnr, text_case
from harness.circle_file import CircleFile, TensorType, shape_of
from harness.runtimes import run_tflite
from harness.tools import call_tool, convert, run_tool
from harness.vela import WHOLE, compiled_by_vela
from test_reports import section

MEAN, STD = np.float32([103.53, 116.28, 123.675]), np.float32([57.375, 40, 58.395])
STANDARD = f"--mean {','.join(map(str, MEAN))} --std {','.join(map(str, STD))}"


def photograph(seed=0, size=(97, 61)):
    """Shapes of several sizes, and noise that would show any aliasing."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 7, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    return Image.fromarray(np.clip(np.array(coarse) + rng.normal(0, 25, (*size[::-1], 3)), 0, 255).astype(np.uint8))


def bilinear(picture, size):
    return picture.resize(size, Image.Resampling.BILINEAR)


def mirror(folder, dtype, shape):
    """A model that gives back its input."""
    port = f"{dtype}[{','.join(map(str, shape))}]"
    example = np.zeros([size if isinstance(size, int) else 3 for size in shape], {"float": "float32"}.get(dtype, dtype))
    return text_case(folder, f"({port} x) => ({port} y) {{ y = Identity(x) }}", [example]).model


def as_read(model, path, flags=""):
    run_tool("circle-interpreter", *flags.split(), model, path, model.with_name("read.npy"))
    return np.load(model.with_name("read.npy"))


def refusal(*arguments):
    done = call_tool(*arguments)
    assert done.returncode != 0
    return done.stderr.decode()


def distance(ours, theirs):
    assert ours.shape == np.shape(theirs)
    return np.abs(ours.astype(np.float32) - np.asarray(theirs)).mean()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "RGB"),
        ("a.JPEG", "L"),
        ("a.Jpg", "CMYK"),
        *(("a.PNG", m) for m in ("RGB", "RGBA", "L", "LA", "P", "1")),
    ],
)
def test_each_kind_of_picture_is_read_as_pillow_reads_it(name, mode, tmp_path):
    picture = photograph().convert(mode)
    if "A" in mode:
        picture.putalpha(photograph(1).convert("L"))
    picture.save(tmp_path / name, progressive=mode == "L")
    ours = as_read(mirror(tmp_path, "uint8", [1, 24, 32, 3]), tmp_path / name, "--resize stretch")
    assert distance(ours[0], bilinear(Image.open(tmp_path / name).convert("RGB"), (32, 24))) < 1


def test_sixteen_bits_keep_their_upper_eight(tmp_path):
    grey = np.array(photograph().convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(as_read(mirror(tmp_path, "uint8", [1, 1, 61, 97]), tmp_path / "deep.png")[0, 0], grey)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_stands_upright(orientation, name, tmp_path):
    exif = Image.Exif()
    exif[0x112] = orientation
    photograph().save(tmp_path / name, exif=exif)
    ours = as_read(mirror(tmp_path, "uint8", [1, 3, 24, 32]), tmp_path / name, "--resize stretch")
    upright = ImageOps.exif_transpose(Image.open(tmp_path / name))
    assert distance(ours[0].transpose(1, 2, 0), bilinear(upright, (32, 24))) < 1


@pytest.mark.parametrize("side", [20, 122])
def test_the_centre_is_cropped_or_the_rest_is_grey(side, tmp_path):
    photograph().save(tmp_path / "a.png")
    model, long, short = mirror(tmp_path, "uint8", [1, side, side, 3]), side * 97 // 61, round(side * 61 / 97)
    left = (long - side) // 2
    cropped = bilinear(photograph(), (long, side)).crop((left, 0, left + side, side))
    assert distance(as_read(model, tmp_path / "a.png")[0], cropped) < 1
    boxed = Image.new("RGB", (side, side), (114, 114, 114))
    boxed.paste(bilinear(photograph(), (side, short)), (0, (side - short) // 2))
    assert distance(as_read(model, tmp_path / "a.png", "--resize letterbox")[0], boxed) < 1


CONFIGS = {
    "ViT": {"size": {"height": 32, "width": 32}, "resample": 2},
    "CLIP": {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}},
    "ConvNext": {"size": {"shortest_edge": 32}, "crop_pct": 0.8},
    "MobileViT": {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}},
}


@pytest.mark.parametrize("family", CONFIGS)
def test_a_preprocessor_of_transformers_is_followed(family, tmp_path):
    import transformers

    processor = getattr(transformers, f"{family}ImageProcessorPil")(**CONFIGS[family])
    processor.save_pretrained(tmp_path)
    photograph().save(tmp_path / "a.png")
    source = mirror(tmp_path, "float", ["batch", "channels", "height", "width"])
    path = convert(source, tmp_path, f"--preprocessor {tmp_path / 'preprocessor_config.json'}")
    theirs = processor(photograph(), return_tensors="np").pixel_values
    assert distance(as_read(path, tmp_path / "a.png"), theirs) < np.ptp(theirs) / 255
    run_tool("value-test", source, path, "--data", tmp_path / "a.png")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"image_mean": [0.5], "image_std": [0.5],}', "it is not JSON"),
        ('{"do_normalize": true}', 'it has no "image_mean"'),
        ('{"do_normalize": "no"}', '"do_normalize" must be true or false'),
        ('{"sampling_rate": 16000, "do_normalize": true}', "standardizes each sound by itself"),
        ('{"do_normalize": false, "size": 8, "resample": 0}', "neither bilinear nor bicubic"),
    ],
)
def test_a_preprocessor_is_not_guessed(text, cause, tmp_path):
    (tmp_path / "p.json").write_text(text)
    model = mirror(tmp_path, "float", [1, 3, 8, 8])
    message = refusal("onnx2circle", "--preprocessor", tmp_path / "p.json", model, tmp_path / "m.circle")
    assert "p.json" in message
    assert cause in message


def classifier(folder):
    """Its padding is zero after the standardization, which no pixel is."""
    graph = """(float[1,3,16,16] x) => (float[1,8,8,8] y) {
        a = Conv<strides=[2,2], pads=[2,2,2,2]>(x, stem)  b = Relu(a)  y = Conv(b, mix)
    }"""
    constants = {"stem": normal(8, 3, 5, 5) / 8, "mix": normal(8, 8, 1, 1)}
    for seed in range(1, 21):
        (folder / f"photos/class {seed % 2}").mkdir(parents=True, exist_ok=True)
        place = folder / "photos" / ("" if seed == 1 else f"class {seed % 2}")
        photograph(seed).save(place / f"{seed}.{'png' if seed % 3 else 'JPG'}")
    (folder / "photos/labels.csv").write_text("1,cat")
    return text_case(folder, graph, [normal(1, 3, 16, 16)], constants=constants).model


def standardized(pixels, order=slice(None)):
    return np.ascontiguousarray(((pixels[..., order] - MEAN) / STD).transpose(0, 3, 1, 2))


PIXELS = np.array(bilinear(photograph(), (16, 16)))[None]


@pytest.mark.parametrize("order", ["", "--bgr"])
def test_a_float_file_takes_bytes(order, tmp_path):
    source = classifier(tmp_path)
    path = convert(source, tmp_path, f"{STANDARD} {order} --verify", name="m.tflite")
    case = answered_case(source, [standardized(PIXELS, slice(None, None, -1 if order else 1))])
    case.check(run_tflite(path, [PIXELS]))
    np.save(tmp_path / "floats.npy", case.inputs[0])
    np.save(tmp_path / "pixels.npy", PIXELS)
    for name in ("floats.npy", "pixels.npy"):
        run_tool("value-test", source, path, "--data", tmp_path / name)
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    case.check([as_read(source, tmp_path / "a.png", f"{STANDARD} {order}")])


@pytest.mark.parametrize("order", ["", "--bgr"])
@pytest.mark.parametrize("target", ["ethos-u55", "ethos-u85"])
def test_from_photographs_to_the_npu(target, order, tmp_path):
    source, path = classifier(tmp_path), tmp_path / "q.tflite"
    flags = f"--target {target} --quantize int8 --calibration {tmp_path / 'photos'} {STANDARD} {order}"
    summary = run_tool("onnx2circle", *flags.split(), "--output_type=float32", source, path)
    assert "found 20 samples" in summary
    assert 'input  "x"  u8[1,16,16,3]' in summary
    assert "GATHER" not in CircleFile(path).operator_counts()
    case = answered_case(source, [standardized(PIXELS, slice(None, None, -1 if order else 1))])
    assert sqnr(run_tflite(path, [PIXELS])[0], case.outputs[0]) > 28
    run_tool("value-test", source, path, "--data", tmp_path / "photos", "--min_sqnr=28")
    graph = CircleFile(convert(source, tmp_path, flags, name="q.tflite")).main
    assert (graph.tensors[graph.inputs[0]].type, shape_of(graph.tensors[graph.inputs[0]])) == (
        TensorType.UINT8,
        [1, 16, 16, 3],
    )
    assert compiled_by_vela(path, target) == WHOLE


def test_an_onnx_file_records_it_too(tmp_path):
    source = classifier(tmp_path)
    path = convert(
        source, tmp_path, f"--target qdq --quantize int8 --calibration {tmp_path / 'photos'} {STANDARD}", name="q.onnx"
    )
    assert sqnr(answered_case(path, [PIXELS]).outputs[0], answered_case(source, [standardized(PIXELS)]).outputs[0]) > 28
    run_tool("value-test", source, path, "--data", tmp_path / "photos", "--min_sqnr=28")


def test_the_report_names_the_samples_that_lost_the_most(browser, tmp_path):
    source, photos = classifier(tmp_path), tmp_path / "photos"
    path = convert(source, tmp_path, f"--target ethos-u85 --quantize int8 --calibration {photos} {STANDARD}")
    Image.new("RGB", (8, 8), tuple(map(round, MEAN + 2))).save(photos / "<b>faint.png")
    run_tool("value-test", source, path, "--data", photos, "--min_sqnr=0", "--report", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        rows = section(page, "Quantization error").locator("table", has_text="sample").locator("tr", has_text="dB")
        assert rows.count() == 8
        assert "<b>faint.png" in rows.first.inner_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "say how it was trained, with --mean and --std"),
        ("--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225", "in units of 0 to 255"),
        ("--mean 1,2", "one for each of three channels"),
        ("--std 255 --resize fit", "crop, stretch or letterbox"),
    ],
)
def test_no_standardization_is_guessed(flags, cause, tmp_path):
    arguments = ["--quantize=uint8", "--calibration", tmp_path / "photos", classifier(tmp_path), tmp_path / "q.circle"]
    assert cause in refusal("onnx2circle", *flags.split(), *arguments)


def test_pixels_are_not_standardized_twice(tmp_path):
    path = convert(classifier(tmp_path), tmp_path, "--std 255")
    assert "takes pixels already" in refusal("circle2circle", "--std=127", path, tmp_path / "again.circle")
    np.save(tmp_path / "pixels.npy", PIXELS.astype(np.float32))
    assert "store pixels as uint8" in refusal("value-test", path, path, "--data", tmp_path / "pixels.npy")


def test_a_damaged_or_huge_picture_is_named(tmp_path):
    model = mirror(tmp_path, "uint8", [1, 8, 8, 3])
    for name in ("cut.jpg", "cut.png"):
        photograph().save(tmp_path / name)
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + whole[24:29]
    (tmp_path / "huge.png").write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    for name, cause in {
        "cut.jpg": "damaged",
        "cut.png": "damaged",
        "huge.png": "60000 x 60000",
        "page.jpg": "neither",
    }.items():
        message = refusal("circle-interpreter", model, tmp_path / name, tmp_path / "y")
        assert name in message
        assert cause in message


def test_pictures_beside_arrays_are_no_samples(tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/a.npy", PIXELS)
    photograph(5).save(tmp_path / "data/a.png")
    np.testing.assert_array_equal(as_read(mirror(tmp_path, "uint8", PIXELS.shape), tmp_path / "data"), PIXELS)


def write_wav(path, samples, rate=16000):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def test_a_sound_is_cut_into_frames(tmp_path):
    stereo = np.random.default_rng(0).integers(-30000, 30000, (250, 2))
    write_wav(tmp_path / "a.WAV", stereo)
    mono = np.float32(stereo.mean(1) / 32768)
    for length, expected in (
        (100, mono[:200].reshape(2, 1, 100)),
        (300, np.pad(mono, (0, 50))[None]),
        ("n", mono[None]),
    ):
        np.testing.assert_array_equal(as_read(mirror(tmp_path, "float", [1, length]), tmp_path / "a.WAV"), expected)
    message = refusal(
        "circle-interpreter", "--sample_rate=8000", tmp_path / "model.onnx", tmp_path / "a.WAV", tmp_path / "y"
    )
    assert "a.WAV: it has 16000 samples a second, but --sample_rate is 8000" in message
    spectrum = mirror(tmp_path, "float", [1, 80, 30])
    assert "no row of samples" in refusal("circle-interpreter", spectrum, tmp_path / "a.WAV", tmp_path / "y")


def test_a_streaming_model_gets_its_own_states(tmp_path):
    graph = """(float[1,32] x, float[1,8] past) => (float[1,8] now) {
        a = MatMul(x, w)  b = Mul(past, decay)  now = Add(a, b)
    }"""
    constants = {"w": np.abs(normal(32, 8)) / 32, "decay": np.float32(0.9)}
    case = text_case(tmp_path, graph, [normal(1, 32), normal(1, 8)], constants=constants)
    write_wav(tmp_path / "a.wav", np.random.default_rng(0).integers(0, 30000, (32 * 60, 1)))
    flags = f"--target litert --quantize int8 --state now=past --calibration {tmp_path / 'a.wav'}"
    ports = json.loads(run_tool("circle-inspect", "--json", convert(case.model, tmp_path, flags)))["inputs"]
    state = CircleFile(tmp_path / "model.circle").main
    steps = np.iinfo(np.int16 if state.tensors[state.inputs[1]].type == TensorType.INT16 else np.int8).max
    settled = 15000 / 32768 * constants["w"].sum(0).max() / (1 - 0.9)
    assert ports[1]["quantization"]["scales"][0] * (steps - ports[1]["quantization"]["zero_points"][0]) > settled * 0.9


def test_vela_takes_planar_bytes_that_are_widened(tmp_path):
    graph = "(uint8[1,3,8,8] x) => (float[1,8,6,6] y) { a = Cast<to=1>(x)  y = Conv(a, w) }"
    case = text_case(tmp_path, graph, [PIXELS[:, :8, :8].transpose(0, 3, 1, 2)], constants={"w": normal(8, 3, 3, 3)})
    for seed in range(1, 6):
        photograph(seed).save(tmp_path / f"{seed}.png")
    path = convert(
        case.model, tmp_path, f"--target ethos-u85 --quantize int16 --calibration {tmp_path}", name="q.tflite"
    )
    assert compiled_by_vela(path, "ethos-u85") == WHOLE
