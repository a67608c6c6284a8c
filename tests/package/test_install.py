"""What the manual's own snippets, which run pip and cmake --install, do not show."""

import re
import zipfile

from harness.tools import ROOT

# What the manylinux policy expects of every system.
SYSTEM_LIBRARIES = {"libc", "libgcc_s", "libm", "libresolv", "libstdc++", "libz"}


def test_the_wheel_has_every_program(clean_bin, shell, tmp_path):
    for main in ROOT.glob("tools/*_main.cpp"):
        name = main.stem.removesuffix("_main").replace("_", "-")
        version = shell("python -c 'import importlib.metadata as m; print(m.version(\"circlet\"))'", tmp_path)
        assert shell(f"'{clean_bin / name}' --version", tmp_path) == f"{name} (Circlet) {version}"


def test_a_program_works_through_a_link_and_keeps_its_exit_status(clean_bin, shell, tmp_path):
    (tmp_path / "link").symlink_to(clean_bin / "value-test")
    assert shell("./link a b", tmp_path, status=2).startswith("value-test: a: cannot open it")


def test_the_wheel_carries_its_libraries(clean_bin, shell):
    listing = shell("ldd lib/*/site-packages/circlet/{_core*.so,value-test}", clean_bin.parent)
    found = re.findall(r"(\S+?)\.so\S* => (.*)", listing)
    assert {name for name, path in found if not path.startswith(str(clean_bin.parent))} <= SYSTEM_LIBRARIES


def test_the_wheel_holds_one_copy_of_the_code(wheel):
    files = [file for file in zipfile.ZipFile(wheel).infolist() if file.filename.startswith("circlet/")]
    assert [file.filename for file in files if file.file_size > 1 << 20] == ["circlet/libcirclet.so"]
    assert {"circlet/py.typed", "circlet/_core.pyi"} <= {file.filename for file in files}


def test_numpy_is_the_only_dependency(shell, tmp_path):
    listing = "python -c 'import circlet, importlib.metadata as m; print(sorted(d.name for d in m.distributions()))'"
    assert shell(listing, tmp_path) == "['circlet', 'numpy']\n"


def test_a_missing_package_is_named_with_its_command(clone, shell):
    with (clone / "packages.txt").open("a") as packages:
        packages.write("libabsent-dev\nlibfmt\n")
    assert "sudo apt-get install libabsent-dev libfmt\n" in shell("cmake -B build", clone, status=1)
