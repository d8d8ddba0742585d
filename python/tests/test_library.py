"""frit.numpy, from CPython."""

import copy
import pickle
import sys
import threading

import frit
import frit.numpy as np
import numpy
import pytest
from frit.scipy import ndimage


def launches(work):
    before = frit.stats()["launches"]
    frit.sync(work())
    return frit.stats()["launches"] - before


def test_an_expression_is_one_launch():
    x = np.linspace(0, 1, 100_000)
    frit.sync(x)
    assert launches(lambda: np.sum(np.sin(x) ** 2 + 2 * x[::-1])) == 1


def test_a_loop_repeats_its_kernels():
    def diffuse(u, steps):
        for _ in range(steps):
            u = u + 0.1 * (np.roll(u, 1) + np.roll(u, -1) - 2 * u)
        return u

    start = numpy.sin(numpy.arange(5000.0))
    result = diffuse(np.asarray(start), 300).get()
    before = frit.stats()["compiles"]
    diffuse(np.asarray(start), 3000).get()
    assert frit.stats()["compiles"] - before <= 2
    for _ in range(300):
        start = start + 0.1 * (numpy.roll(start, 1) + numpy.roll(start, -1) - 2 * start)
    numpy.testing.assert_array_equal(result, start)


def test_arrays_and_scalars_behave_as_numpys():
    a = np.arange(6).reshape(2, 3)
    view, same = a[0], a
    a += 1
    a[1, a[1] > 5] = 0
    assert a is same and view.tolist() == [1, 2, 3] and repr(a) == "array([[1, 2, 3],\n       [4, 5, 0]])"
    total = before = a.sum()
    total += 1
    assert (before, total, f"{total / 3:.1f}", [7, 8][a[0, 0]], {15: "found"}[before]) == (15, 16, "5.3", 8, "found")
    assert a.dtype == numpy.int64 and isinstance(a.T, np.ndarray) and 5 in a and [len(row) for row in a] == [3, 3]
    assert pickle.loads(pickle.dumps(a)).tolist() == copy.deepcopy(a).tolist() == a.tolist()
    assert ndimage.uniform_filter(np.ones(4), 3).tolist() == [1] * 4
    with pytest.raises(numpy.linalg.LinAlgError):
        np.linalg.inv(np.zeros((2, 2))).get()
    with pytest.raises(numpy.exceptions.AxisError):
        a.sum(axis=2)


def test_numpys_functions_stay_in_frit():
    x = np.arange(4.0)
    for result in (
        numpy.sin(x),
        numpy.ones(4) + x,
        numpy.concatenate([x, x]),
        numpy.add.accumulate(x),
        numpy.linalg.norm(x),
    ):
        assert isinstance(result, np.ndarray)


def test_what_frit_lacks_goes_to_numpy(capsys):
    assert np.busday_count("2024-01-01", "2024-01-03") == 2
    assert np.arange(2).astype("datetime64[D]").dtype == "datetime64[D]"
    assert numpy.packbits(np.ones(8, bool)).tolist() == [255]
    assert "numpy.busday_count runs in NumPy" in capsys.readouterr().err


def test_a_function_writes_to_numpys_arrays_and_pythons_lists():
    out, items = numpy.zeros(3), list(range(50))
    np.add(np.arange(3), 1, out=out)
    np.random.shuffle(items)
    assert out.tolist() == [1, 2, 3] and items != sorted(items) == list(range(50))


def test_an_operand_of_numpys_is_read_as_it_was():
    host = numpy.ones(10_000)
    copied, doubled = np.asarray(host), np.zeros(10_000) + 2 * np.sqrt(host)
    host[:] = 4
    assert copied.max() == 1 and doubled.max() == 2


@pytest.mark.parametrize("length", [3, 10_000])
@pytest.mark.parametrize("direction", ["from NumPy", "to NumPy", "by DLPack"])
def test_shared_memory_keeps_every_write_and_every_earlier_value(direction, length):
    if direction == "from NumPy":
        theirs = numpy.zeros(length + 1)[1:]
        ours = np.from_dlpack(theirs)
    else:
        ours = np.zeros(length)
        theirs = numpy.asarray(ours) if direction == "to NumPy" else numpy.from_dlpack(ours, device="cpu")
    earlier = [ours + 1]
    theirs[0] = 5
    later = ours * 2; theirs += 1  # noqa: E702  # fmt: skip
    earlier.append(ours.copy())
    ours[1:] = ours[:-1] + 1
    assert theirs[:3].tolist() == [6, 7, 2]
    ours[:] = 9
    assert theirs.min() == 9 and later[0] == 10 and [each[:2].tolist() for each in earlier] == [[1, 1], [6, 1]]
    assert sys.gettrace() is None


def test_an_expression_over_shared_memory_still_fuses():
    x = np.from_dlpack(numpy.ones(100_000))
    assert launches(lambda: np.exp(x * 2 + 1) - x) == 1


def test_read_only_memory_stays_so():
    theirs = numpy.zeros(3)
    theirs.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        np.from_dlpack(theirs)[0] = 1
    assert not numpy.from_dlpack(np.broadcast_to(np.ones(1), 3), device="cpu").flags.writeable


def test_gradients_pass_through_pythons_functions():
    assert frit.grad(lambda x: np.sum(x**3))(np.array([1.0, 2.0])).tolist() == [3, 12]


def test_another_thread_is_refused_but_may_free_an_array():
    arrays, errors = [np.ones(1000)], []

    def work():
        with pytest.raises(RuntimeError, match="another thread") as caught:
            arrays[0] + 1
        errors.append(str(caught.value))
        arrays.clear()

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert errors and np.ones(2).sum() == 2


def test_a_late_error_that_nothing_meets_is_reported_at_exit(run):
    program = "import frit.numpy as np\nnp.zeros(1000)[np.arange(1000) * 2]"
    assert "IndexError" in run(program, command=[sys.executable]).stderr


def test_the_standards_keywords():
    x = np.asarray([1, 3, 1, 2], device="cpu")
    assert np.argsort(x, descending=True).tolist() == [1, 3, 0, 2]
    assert np.sort(x, descending=True).tolist() == [3, 2, 1, 1]
    assert np.zeros(2, device=x.device).device == "cpu" and x.__array_namespace__() is np
    with pytest.raises(ValueError, match="copy"):
        np.reshape(np.eye(3)[:2, :2], 4, copy=False)


def test_xarray_reduces_frits_arrays():
    import xarray

    cube = xarray.DataArray(np.arange(6.0).reshape(2, 3), dims=("y", "x"))
    mean = (np.ones(3) * cube + cube).mean("y")
    assert isinstance(mean.data, np.ndarray) and mean.data.tolist() == [3, 5, 7]


def test_scikit_learn_fits_on_frits_arrays(run):
    program = """
        import os
        os.environ["SCIPY_ARRAY_API"] = "1"
        import frit.numpy as np, numpy, sklearn
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Model
        X = numpy.random.default_rng(0).normal(size=(200, 3))
        y = (X[:, 0] > 0).astype(int)
        expected = Model().fit(X, y)
        with sklearn.config_context(array_api_dispatch=True):
            model = Model().fit(np.asarray(X), np.asarray(y))
            labels = model.predict(np.asarray(X))
        print(type(labels).__module__, numpy.allclose(model.coef_.get(), expected.coef_))
        print(labels.tolist() == expected.predict(X).tolist())
    """
    assert run(program, command=[sys.executable]).stdout == "frit.numpy True\nTrue\n"


def test_numpys_arrays_stay_numpys_when_frit_writes_to_them():
    total = alias = numpy.zeros(1000)
    for _ in range(3):
        total += np.ones(1000)
    assert total is alias and np.add(np.ones(1000), total, out=total) is total and alias.sum() == 4000
    items = [numpy.zeros(2), numpy.ones(2), numpy.ones(3)]
    before = {id(item) for item in items}
    for _ in range(5):
        np.random.shuffle(items)
    assert {id(item) for item in items} == before


def test_shared_memory_is_read_before_a_write_in_the_same_statement():
    theirs = numpy.zeros(1000)
    ours = np.from_dlpack(theirs)
    assert float(((ours + 1) + numpy.add(theirs, 5, out=theirs)).sum()) == 6000
    earlier, _ = ours + 1, theirs.fill(3)
    assert float(earlier.sum()) == 6000


def test_a_part_and_the_whole_keep_each_others_writes():
    large = np.zeros(10**6)
    part, whole = numpy.asarray(large[:4]), numpy.asarray(large)
    whole[0], part[1] = 5, 6
    assert large[:3].tolist() == [5, 6, 0]


def test_a_pickled_scalar_stays_a_scalar():
    total = kept = pickle.loads(pickle.dumps(np.ones(3).sum()))
    total += 1
    assert (total, kept) == (4, 3)
