"""The frit command with Python's packages: what has no counterpart in CPython to compare with."""

import base64
import os
import signal
import subprocess
import sys

import pytest
from conftest import FRIT
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager


def test_nothing_of_pythons_is_loaded_before_it_is_needed(run):
    printed = run("x = 1", command=[sys.executable, "-X", "importtime", "-m", "frit"]).stderr
    assert "frit._native" in printed and "numpy" not in printed and "frit._questions" not in printed


def test_own_modules_come_first_then_files_then_pythons(run, tmp_path):
    (tmp_path / "colorsys.py").write_text("import sys\nname = sys.implementation.name")
    (tmp_path / "json").mkdir()
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/one.py").write_text("import sys\nname = sys.implementation.name")
    program = "import colorsys, json, parts.one, numpy\nprint(colorsys.name, parts.one.name, json.dumps(1))"
    assert run(program + "\nprint(hasattr(numpy, 'bfloat16'))").stdout == "frit frit 1\nTrue\n"
    assert "pip" in run("import no_such_package", status=1).stderr


def test_each_name_gets_one_notice(run):
    done = run(
        "for k in range(3):\n    print(busday_count('2024-01-01', '2024-01-03'), zeros(1, object))", name="a.gpu"
    )
    assert done.stdout == "2 [0]\n" * 3
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["numpy.busday_count", "numpy.zeros"]


def test_a_slip_keeps_frits_message(run):
    assert "did you mean 'axis'" in run("import numpy as np\nnp.sum([1], axsi=0)", status=1).stderr


def test_a_callback_runs_once_when_it_fails(run):
    program = """
        import numpy as np
        def f(row):
            print("ran")
            raise TypeError("no")
        np.apply_along_axis(f, 0, np.eye(2))
    """
    assert run(program, status=1).stdout == "ran\n"


def test_a_steady_loop_still_calls_python_each_time(run):
    program = """
        import numpy as np
        x = np.zeros(1000)
        for _ in range(200):
            x = x + np.random.standard_normal(1000) * 0 + np.ma.count(np.random.ranf(2)) * np.ones(3, object).size
        print(x[0])
    """
    assert run(program).stdout == "1200.0\n"


def test_one_trace_has_the_frames_of_both_sides(run):
    program = """
        import json
        from scipy.optimize import brentq
        def f(x):
            return json.loads("]")
        brentq(f, 0, 1)
    """
    lines = [line.split(",")[0].split(":")[0].split()[-1] for line in run(program, status=1).stderr.splitlines()]
    places = [line for line in lines if line.endswith(".py")]
    assert places == ["json/decoder.py", "json/__init__.py", "main.py", *["scipy/optimize/_zeros_py.py"] * 2, "main.py"]


def test_gradients_serve_scipy_and_args_stay_frits(run):
    program = """
        import numpy as np
        from scipy.optimize import minimize
        data = np.linspace(0, 2, 100_000)
        def f(x, values):
            assert values is data
            return np.mean((values - x[0]) ** 2)
        print(minimize(f, [0.0], args=(data,), jac=grad(f)).x.round(5))
    """
    assert run(program).stdout == "[1.]\n"


def test_a_traced_array_does_not_cross(run):
    program = "from scipy.special import dawsn, wofz\ngrad(lambda x: sum(wofz(x).real))(ones(2))"
    assert "another library" in run(program, name="a.gpu", status=1).stderr


def test_sharing_that_cannot_be_kept_is_an_error(run):
    program = """
        import types, numpy as np
        try:
            np.ma.asarray(np.array(["a"])).fill("b")
        except ValueError:
            print("text")
        held = np.ma.zeros(100_000)
        first, second = held[:20].data, held[10:30].data
        first[15] = 1
        try:
            held.sum()
        except BufferError:
            print("overlap")
    """
    assert run(program).stdout == "text\noverlap\n"


def test_a_callback_from_another_thread_is_an_error_and_its_output_arrives(run):
    program = """
        from concurrent.futures import ThreadPoolExecutor
        import pprint
        with ThreadPoolExecutor(2) as pool:
            pool.submit(pprint.pprint, [1]).result()
            try:
                pool.submit(lambda x: x, [1.0]).result()
            except RuntimeError as error:
                print(error)
    """
    assert run(program).stdout.startswith("[1]\nfrit was called from another thread")


def test_a_pool_refuses_at_once_or_runs_the_script_in_cpython(run):
    program = """
        import multiprocessing, sys
        def square(x):
            return x * x
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map(square, [2, 3]))
    """
    assert "cannot run in another process" in run(program, "fork", status=1).stderr
    assert run(program, "spawn").stdout == "[4, 9]\n"


def test_commands_reach_pythons_environment(run):
    done = run("%env SHAPE=round\nimport os\nprint(os.environ['SHAPE'])\n%pip --version", name="a.gpu")
    assert "\nround\n" in done.stdout and sys.prefix in done.stdout


def test_python_winds_up_at_the_end(run, tmp_path):
    program = """
        import atexit, gzip, sys
        left_open = gzip.open("a.gz", "wt")
        left_open.write("kept")
        atexit.register(lambda: print("last"))
        sys.exit(3)
    """
    assert run(program, status=3).stdout == "last\n"
    assert run("import gzip\nprint(gzip.open('a.gz', 'rt').read())").stdout == "kept\n"
    assert "usage: main.py" in run("import argparse\nargparse.ArgumentParser().parse_args()", "--slip", status=2).stderr


def test_frits_filters_hold_for_pythons_warnings(run):
    program = "import warnings, numpy as np\n{}\nnp.ma.array([1.0]).data.astype(np.longdouble) / 0"
    assert "RuntimeWarning: divide by zero" in run(program.format("")).stderr
    assert "Warning" not in run(program.format("warnings.simplefilter('ignore')")).stderr


def test_numpy_random_repeats_a_seeded_program(run):
    program = """
        import numpy as np
        from numpy.random import default_rng
        from scipy import stats
        np.random.seed(1)
        total = 0.0
        for _ in range(5000):
            total += np.random.rand()
        items = [1, 2, 3, 4]
        np.random.shuffle(items)
        print(total, items, np.random.randn(2), default_rng(2).integers(9, size=3), stats.norm.rvs(size=2))
    """
    expected = run(program, command=[sys.executable]).stdout
    assert run(program, options=["--numpy-random"]).stdout == expected != run(program).stdout


def test_profile_shows_the_time_and_the_bytes(run):
    program = "from scipy.ndimage import grey_dilation\nx = ones(10**5)\n%profile grey_dilation(x, size=3)"
    header, row = [
        line for line in run(program, name="a.gpu").stdout.splitlines() if "Python" in line or "grey" in line
    ]
    assert "time in Python" in header and "copied" in header and row.endswith(("kB", "MB"))


def test_crossings_leak_nothing(run):
    program = """
        import gc, json, sys, types
        import numpy as np
        from scipy.optimize import approx_fprime
        def cross():
            kept = types.SimpleNamespace(a=np.ones(3), b=[1, {"c": 2}], f=lambda: 0)
            approx_fprime(kept.a, lambda x: x @ x)
            try:
                json.dumps(kept, default=lambda item: json.loads("]"))
            except ValueError:
                pass
        def blocks(count):
            for _ in range(count):
                cross()
            gc.collect()
            return sys.getallocatedblocks()
        before = blocks(1000)
        print(blocks(1000) - before < 300)
    """
    assert run(program).stdout == "True\n"


@pytest.mark.parametrize(
    "waiting", ["threading.Event().wait()", "while True: os.getpid()", "json.dumps({1j}, default=spin)", "spin(0)"]
)
def test_ctrl_c_is_one_interrupt_on_either_side(tmp_path, waiting):
    program = f"""
import json, os, threading
def spin(item):
    while True: pass
try:
    threading.Timer(0.3, os.kill, (os.getpid(), {int(signal.SIGINT)})).start()
    {waiting}
except KeyboardInterrupt:
    print(json.dumps("caught"))
"""
    done = subprocess.run([*FRIT, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode) == ('"caught"\n', 0), done.stderr


def test_a_workspace_leaves_pythons_objects_out_and_says_so(run):
    done = run("import os, fractions\nhalf, kept = fractions.Fraction(1, 2), 7\n%save a.frit", name="a.gpu")
    assert "half" in done.stdout + done.stderr
    assert run("%restore a.frit\nprint(kept)", name="a.gpu").stdout.endswith("7\n")


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("kernel")
    subprocess.run([*FRIT, "kernel", "install", "--prefix", prefix], check=True)
    specs = KernelSpecManager(kernel_dirs=[str(prefix / "share/jupyter/kernels")])
    manager = KernelManager(kernel_name="frit", kernel_spec_manager=specs)
    manager.start_kernel(env={name: value for name, value in os.environ.items() if name != "MPLBACKEND"})
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=60)
    yield client
    manager.shutdown_kernel()


def outputs(client, code):
    seen = []
    reply = client.execute_interactive(code, output_hook=seen.append, timeout=120)
    assert reply["content"]["status"] == "ok", reply["content"]
    return [
        message["content"] for message in seen if message["msg_type"] in ("stream", "display_data", "execute_result")
    ]


def test_pythons_output_and_tables_reach_the_cell(notebook):
    printed, table = outputs(
        notebook, "import pandas as pd, pprint\npprint.pprint(3)\ntable = pd.DataFrame({'a': ones(2)})\ntable"
    )
    assert printed["text"] == "3\n" and "<table" in table["data"]["text/html"]


def test_pythons_objects_complete_and_have_help(notebook):
    outputs(notebook, "import os, json")
    assert notebook.complete("os.path.splite", reply=True)["content"]["matches"] == ["splitext"]
    assert "JSON" in notebook.inspect("json.dumps", reply=True)["content"]["data"]["text/plain"]


def test_figures_show_once_at_the_end_of_a_cell(notebook):
    assert outputs(notebook, "type(plt.figure()).__module__")[0]["data"]["text/plain"] == "'matplotlib.pyplot'"
    (figure,) = outputs(notebook, "import matplotlib.pyplot as real\nreal.polar(arange(3));")
    assert base64.b64decode(figure["data"]["image/png"]).startswith(b"\x89PNG")
    assert outputs(notebook, "x = 1") == []


def test_a_write_to_a_held_array_copies_nothing(run):
    program = """
        import os, types
        grid = zeros(10**6)
        held = types.SimpleNamespace(grid=grid)
        for i in range(20):
            grid[i] = os.getpid() > 0
        print(stats()["peak_bytes"] < 2 * grid.nbytes, held.grid.sum())
    """
    assert run(program).stdout == "True 20.0\n"


def test_a_cycle_of_containers_that_has_crossed_is_forgotten(run):
    program = """
        import gc, pickle, types, weakref
        class Leaf(types.SimpleNamespace): pass
        def save():
            tree = {"leaf": Leaf(), "kids": []}
            tree["kids"].append(({"parent": tree},))
            pickle.dumps(tree)
            return weakref.ref(tree["leaf"])
        first = save()
        for _ in range(5000):
            save()
        gc.collect()
        print(first())
    """
    assert run(program).stdout == "None\n"


def test_a_derived_instance_is_finalised(run):
    program = """
        import types
        class Tidy(types.SimpleNamespace):
            def __del__(self): print("tidied")
        Tidy()
    """
    done = run(program)
    assert (done.stdout, done.stderr) == ("tidied\n", "")
