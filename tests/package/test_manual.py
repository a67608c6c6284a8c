"""Runs the snippets of each page as a reader would. CONTRIBUTING.md gives the rules."""

import re
import shlex
import shutil
import textwrap

import pytest

from harness.tools import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```(?P<language>\w*) *(?P<file>\S*)\n(?P<code>.*?)^\1```$", re.MULTILINE | re.DOTALL)

# CI runs these itself, or they take minutes, so here it is enough that they exist.
DEV_CHECK = """#!/usr/bin/env bash
[[ $# == 0 ]] || grep -q "^  $1)" {} || {{ echo "./dev has no command $1"; exit 1; }}
"""
PRELUDE = 'sudo() { [[ $1 == apt-get ]] && "$@" --simulate; }\nset -x\n'

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def is_in_the_sources(code, clone):
    words = "".join(code.split())
    return any(words in "".join(path.read_text().split()) for path in clone.rglob("*.cpp"))


@each_page
def test_snippets(page, clone, samples, shell):
    shutil.copytree(samples, clone, dirs_exist_ok=True)
    (clone / "dev").write_text(DEV_CHECK.format(shlex.quote(str(ROOT / "dev"))))
    script, program = PRELUDE, ""
    for block in BLOCK.finditer(page.read_text()):
        language, code = block["language"], textwrap.dedent(block["code"])
        if block["file"]:
            (clone / block["file"]).parent.mkdir(exist_ok=True)
            (clone / block["file"]).write_text(code)
        elif language == "sh":
            # `set -e` passes over a failure on the left of &&.
            assert "&&" not in code, f"give each command a line of its own:\n{code}"
            script += code
        elif language == "python":
            program += code
        elif language == "cpp":
            assert is_in_the_sources(code, clone), f"no source file holds this:\n{code}"
        else:
            assert language == "text", f"no test runs this:\n{code}"
    shell(f"{script}python -c {shlex.quote(program)}", clone)


@each_page
def test_no_snippet_hides_in_an_indented_block(page):
    assert re.findall(r"\n\n {4,}\S.*", BLOCK.sub("", page.read_text())) == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"| [{page.name}](docs/{page.name}) |" not in readme] == []
