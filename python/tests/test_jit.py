"""frit.jit, from CPython."""

import math
import os
import signal
import threading
from fractions import Fraction
from math import sqrt

import frit
import frit.numpy as np
import numpy
import pytest

SCALE = 2.0
CALLS = []


def norm(x, y):
    return sqrt(x * x + y * y)


@frit.jit
def smooth(u, out, weight=0.5):
    for i in range(1, len(u) - 1):
        out[i] = weight * norm(u[i - 1], u[i + 1]) * SCALE + math.sin(i)
    return out[1:], numpy.sum(u)


@pytest.mark.parametrize("library", [numpy, np])
def test_it_computes_and_writes_as_the_plain_function_does(library):
    u, expected = numpy.linspace(0, 1, 20_000), numpy.zeros((2, 20_000))
    smooth.py_func(u, expected[1])
    out = library.zeros((2, 20_000))
    before = frit.stats()["launches"]
    tail, total = smooth(library.asarray(u), out[1])
    assert frit.stats()["launches"] > before
    numpy.testing.assert_allclose(numpy.asarray(out), expected, rtol=1e-14, atol=1e-15)
    assert type(tail) is type(out) and float(total) == pytest.approx(u.sum())
    tail[0] = -1
    assert out[1, 1] == -1


def test_it_sees_globals_and_closures_as_they_are_now(monkeypatch):
    offset = 1

    @frit.jit
    def shifted(x):
        """Text at
        the margin."""
        CALLS.append(x)
        return x * SCALE + offset

    assert shifted(1) == 3
    monkeypatch.setitem(globals(), "SCALE", 10)
    offset = 5
    assert shifted(2) == 25 and CALLS == [1, 2]


def test_two_views_of_one_array_see_each_others_writes():
    @frit.jit
    def carry(source, target):
        for i in range(len(source)):
            target[i] += source[i]

    values = numpy.ones(5000)
    carry(values[:-1], values[1:])
    assert values[-1] == 5000


def test_lists_methods_and_pythons_objects():
    class Tally:
        total = Fraction(0)

        @frit.jit
        def add(self, items):
            items.sort()
            self.total += items.pop()

    tally, items = Tally(), [3, 1, 2]
    tally.add(items)
    assert (tally.total, items) == (3, [1, 2])


def test_an_error_has_its_class_and_its_line_and_keeps_earlier_writes():
    @frit.jit
    def overrun(a):
        for i in range(10):
            a[i] = 1

    a = numpy.zeros(3)
    with pytest.raises(IndexError) as caught:
        overrun(a)
    assert f"test_jit.py:{overrun.py_func.__code__.co_firstlineno + 3}" in caught.value.__notes__[0] and a.all()


def test_what_it_cannot_keep_is_refused():
    @frit.jit
    def count():
        global SCALE
        SCALE += 1

    with pytest.raises(TypeError, match="SCALE"):
        count()
    with pytest.raises(TypeError, match="def"):
        frit.jit(lambda: 1)()


def test_ctrl_c_stops_it():
    @frit.jit
    def spin():
        while True:
            pass

    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spin()
    assert np.ones(1000).sum() == 1000


def test_a_generator_and_a_closure_write_after_the_call():
    @frit.jit
    def steps(a):
        for i in range(len(a)):
            a[i] = numpy.sqrt((i + 1) ** 2)
            yield i

    @frit.jit
    def setter(a):
        def set_first(value):
            a[0] = value

        return set_first

    a = numpy.zeros(3)
    assert list(steps(a)) == [0, 1, 2] and a.tolist() == [1, 2, 3]
    setter(a)(7)
    assert a[0] == 7


def test_a_method_has_super_and_private_names():
    class Base:
        def size(self):
            return 1

    class Derived(Base):
        def __init__(self):
            self.__extra = 2

        @frit.jit
        def size(self):
            return super().size() + self.__extra

    assert Derived().size() == 3


def grow():
    global SCALE
    SCALE += 1


def test_a_global_that_a_helper_changes_is_refused():
    @frit.jit
    def scaled():
        grow()
        return SCALE

    with pytest.raises(TypeError, match="SCALE, to which grow assigns"):
        scaled()
