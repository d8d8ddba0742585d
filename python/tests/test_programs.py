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


EXAMPLES = re.findall(r"```py\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_examples_hold(run, example):
    assert "assert " in example
    run(example)
    if "import frit" in example:
        run(example, command=[sys.executable])
