"""Each program prints in frit what it prints in CPython, and the manual's examples hold."""

import re
import sys
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_prints_what_cpython_prints(run, program):
    expected = run(program.read_text(), "--size", "3", command=[sys.executable]).stdout
    assert expected
    assert run(program.read_text(), "--size", "3").stdout == expected


ROOT = Path(__file__).parents[2]
# A `py` block, and the `text` block after it that shows its output.
BLOCK = re.compile(r"```py\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
BLOCKS = [
    pytest.param(code, shown, id=f"{page.stem}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, (code, shown) in enumerate(BLOCK.findall(page.read_text()))
]


def test_each_kind_of_program_is_found():
    assert PROGRAMS and BLOCKS


@pytest.mark.parametrize(("code", "shown"), BLOCKS)
def test_the_manuals_examples_print_what_it_shows(run, code, shown):
    assert shown
    pattern = re.compile(".*".join(map(re.escape, shown.split("…"))), re.DOTALL)
    assert pattern.fullmatch(run(code).stdout)
    if "import frit" in code:
        assert pattern.fullmatch(run(code, command=[sys.executable]).stdout)


def test_the_example_that_uses_scipy_runs_in_frit(run):
    assert '"share": 0.3' in run((ROOT / "examples/python/with_scipy.py").read_text()).stdout


def test_the_example_that_calls_frit_runs_in_python(run):
    assert "by a loop" in run((ROOT / "examples/python/from_python.py").read_text(), command=[sys.executable]).stdout
