"""schema/circle.fbs is Samsung's format: Python bindings made from it say what those of circle-schema say."""

import runpy
import subprocess
from pathlib import Path
from unittest.mock import Mock

from circle_schema.v0_10 import circle

from harness.tools import ROOT

# Samsung's bindings have dropped this field but keep its slot. We still carry it through from old files.
RETIRED = {"SubGraphAddDeprecatedDataFormat"}


def wire_facts(module):
    """The numbers of an enum or a union, or the builder calls of a table: they carry each type, slot and default."""
    name, symbols = module.stem, runpy.run_path(str(module))
    if f"{name}Start" not in symbols:
        return {member: number for member, number in vars(symbols[name]).items() if not member.startswith("__")}
    facts = {}
    for symbol, function in symbols.items():
        if symbol.startswith((f"{name}Add", f"{name}Start")) and symbol not in RETIRED:
            builder = Mock()
            function(builder, *[1] * (function.__code__.co_argcount - 1))
            facts[symbol.lower().replace("_", "")] = builder.mock_calls  # versions of flatc spell names differently
    return facts


def modules_in(folder):
    return {module.stem: module for module in folder.glob("[A-Z]*.py")}


def test_every_enum_union_and_table_agrees(tmp_path):
    subprocess.run(["flatc", "--python", "--no-warnings", "-o", tmp_path, ROOT / "schema/circle.fbs"], check=True)
    ours, theirs = modules_in(tmp_path / "circle"), modules_in(Path(circle.__file__).parent)
    assert ours.keys() == theirs.keys()
    for name, module in theirs.items():
        assert wire_facts(ours[name]) == wire_facts(module), name
