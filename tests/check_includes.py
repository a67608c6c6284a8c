"""Checks the layering of the sources: run it from the project's root."""

import re
import sys
from pathlib import Path

LAYERS = [*re.search(r"set\(layers ([^)]*)\)", Path("CMakeLists.txt").read_text())[1].split(), "python", "tools"]
# Where a folder may see only a part of an earlier one.
VISIBLE = {
    ("frontend", "interpreter"): {"interpreter/evaluate.h"},
    ("passes", "interpreter"): {"interpreter/evaluate.h", "interpreter/quantization.h"},
    ("backend", "interpreter"): set(),
    ("backend", "frontend"): set(),
    ("passes", "frontend"): set(),
    ("passes", "backend"): set(),
    ("passes", "data"): {"data/data_sets.h"},
    ("passes", "compare"): set(),
    ("quantize", "frontend"): set(),
    ("quantize", "backend"): set(),
}
# The start of a third party's headers, and the folders that may include them.
OWNERS = {
    "CLI/": ["tools"],
    "Eigen/": ["interpreter"],
    "google/protobuf/": ["frontend"],
    "hdf5.h": ["data"],
    "hwy/": ["interpreter"],
    "libexif/": ["data"],
    "minizip/": ["data"],
    "nanobind/": ["python"],
    "nlohmann/": ["data", "quantize", "report"],
    "onnx/": ["frontend"],
    "sndfile.h": ["data"],
    "spng.h": ["data"],
    "toml++/": ["target"],
    "turbojpeg.h": ["data"],
    "zimg.h": ["data"],
}
# Only the programs act on the whole process.
PROCESS_HEADERS = {"csignal", "signal.h", "iostream", "malloc.h"}
MAX_FILES_IN_A_FOLDER = 35


def complaint(layer, header, is_ours):
    if is_ours:
        other = header.split("/")[0]
        if other in LAYERS and LAYERS.index(other) > LAYERS.index(layer):
            return f"{layer} comes before {other}"
        if header not in VISIBLE.get((layer, other), {header}) or other == "tests":
            return f"{layer} does not see it"
    if header in PROCESS_HEADERS and layer != "tools":
        return "only tools may act on the process"
    owners = [owner for start, owner in OWNERS.items() if header.startswith(start) and layer not in owner]
    return f"that library stays inside {' and '.join(owners[0])}" if owners else None


def complaints():
    for layer in LAYERS:
        sources = [path for path in sorted(Path(layer).rglob("*")) if path.suffix in {".h", ".cpp", ".inc", ".def"}]
        for path in sources:
            for bracket, header in re.findall(r'^#include (["<])(.*?)[">]', path.read_text(), re.MULTILINE):
                if reason := complaint(layer, header, bracket == '"'):
                    yield f"{path} includes {header}, but {reason}"
        for folder in {path.parent for path in sources}:
            if sum(path.parent == folder for path in sources) > MAX_FILES_IN_A_FOLDER:
                yield f"{folder} has more than {MAX_FILES_IN_A_FOLDER} files: group them in folders"


if __name__ == "__main__":
    sys.exit("\n".join(complaints()) or None)
