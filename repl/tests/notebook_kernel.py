#!/usr/bin/env python3
"""Tests a frit binary as a Jupyter kernel, over the loopback interface.

notebook_kernel.py PATH/TO/frit [unittest's arguments]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import jupyter_kernel_test
import nbclient
import nbconvert
import nbformat
import papermill
import zmq
from jupyter_client.manager import KernelManager, start_new_kernel
from jupyter_client.session import Session

PATIENCE = 120
TOUR = Path(__file__).resolve().parents[2] / "examples" / "tour.ipynb"
LESSON = Path(__file__).resolve().with_name("lesson.ipynb")


class Protocol(jupyter_kernel_test.KernelTests):
    kernel_name = "frit"
    language_name = "python"
    file_extension = ".gpu"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('aside', file=sys.stderr)"
    code_generate_error = "arange(3)[5]"
    code_inspect_sample = "linspace"
    code_history_pattern = "6 ? 7*"
    supported_history_operations = ("tail", "range", "search")
    completion_samples = ({"text": "linsp", "matches": {"linspace"}}, {"text": "%fastm", "matches": {"%fastmath"}})
    complete_code_samples = ("1", "def f(x):\n    return x\n")
    incomplete_code_samples = ("f(1,", "def f(x):")
    invalid_code_samples = ("x = )",)
    code_execute_result = ({"code": "6 * 7", "result": "42"}, {"code": "arange(2)", "result": "array([0, 1])"})
    code_display_data = ({"code": "%device", "mime": "text/html"},)
    code_clear_output = "from IPython.display import clear_output; clear_output()"


class Kernel(unittest.TestCase):
    def setUp(self):
        self.manager, self.client = start_new_kernel(kernel_name="frit")
        self.addCleanup(self.manager.shutdown_kernel, now=True)
        self.addCleanup(self.client.stop_channels)

    def run_cell(self, code, **options):
        """The reply's content, and the content of each kind of output."""
        outputs = {}

        def keep(message):
            outputs.setdefault(message["msg_type"], []).append(message["content"])

        reply = self.client.execute_interactive(code, output_hook=keep, timeout=PATIENCE, **options)
        return reply["content"], outputs

    def value(self, code, form="text/plain"):
        return self.run_cell(code)[1]["execute_result"][0]["data"][form]

    def start_endless_cell(self):
        self.client.execute("kept = 5; print('begun')\nwhile True: pass")
        while self.client.get_iopub_msg(timeout=PATIENCE)["content"].get("text") != "begun\n":
            pass

    def control(self, kind):
        self.client.control_channel.send(self.client.session.msg(kind, {}))
        return self.client.get_control_msg(timeout=PATIENCE)

    def connect(self, kind, port):
        socket = zmq.Context.instance().socket(kind)
        self.addCleanup(socket.close, linger=0)
        socket.rcvtimeo = 1000 * PATIENCE
        socket.connect(f"tcp://{self.client.ip}:{port}")
        return socket

    def test_both_kinds_of_interrupt_keep_the_variables(self):
        for interrupt in (self.manager.interrupt_kernel, lambda: self.control("interrupt_request")):
            self.start_endless_cell()
            interrupt()
            self.assertEqual(self.client.get_shell_msg(timeout=PATIENCE)["content"]["ename"], "KeyboardInterrupt")
            self.assertEqual(self.value("kept"), "5")
        self.control("interrupt_request")
        self.assertEqual(self.value("sum([i for i in range(4)])"), "6")

    def test_control_and_heartbeat_answer_during_a_cell(self):
        self.start_endless_cell()
        heartbeat = self.connect(zmq.REQ, self.client.hb_port)
        heartbeat.send(b"anyone?")
        self.assertEqual(heartbeat.recv(), b"anyone?")
        self.assertEqual(self.control("kernel_info_request")["content"]["implementation"], "frit")
        self.assertEqual(self.control("shutdown_request")["content"], {"status": "ok", "restart": False})
        self.assertEqual(self.manager.provisioner.process.wait(PATIENCE), 0)

    def test_a_restart_starts_afresh(self):
        self.run_cell("x = 1")
        self.manager.restart_kernel()
        self.client.wait_for_ready(PATIENCE)
        reply, _ = self.run_cell("x")
        self.assertEqual((reply["ename"], reply["execution_count"]), ("NameError", 1))

    def test_silent_cells_show_nothing_and_are_not_counted(self):
        reply, outputs = self.run_cell("x = 2; print(x); x", silent=True, user_expressions={"a": "x + 1", "b": "y"})
        self.assertEqual((reply["execution_count"], list(outputs)), (0, ["status"]))
        self.assertEqual(reply["user_expressions"]["a"]["data"], {"text/plain": "3"})
        self.assertEqual(reply["user_expressions"]["b"]["ename"], "NameError")
        self.assertEqual(self.run_cell("x", store_history=False)[0]["execution_count"], 0)
        self.assertEqual(self.run_cell("x")[0]["execution_count"], 1)

    def test_an_error_aborts_the_queued_cells_unless_told_not_to(self):
        for stop_on_error, second in ((True, "aborted"), (False, "ok")):
            self.client.execute("import time; time.sleep(0.5); 1 / 0", stop_on_error=stop_on_error)
            self.client.execute("1")
            replies = [self.client.get_shell_msg(timeout=PATIENCE)["content"] for _ in range(2)]
            self.assertEqual([reply["status"] for reply in replies], ["error", second])
            self.assertEqual("execution_count" in replies[1], second == "ok")
            self.assertEqual(self.value("2"), "2")

    def test_output_keeps_its_order_and_is_gathered(self):
        _, outputs = self.run_cell("import sys\nfor i in range(5000): print(i)\nprint('end', file=sys.stderr)")
        *printed, last = outputs["stream"]
        self.assertEqual("".join(part["text"] for part in printed), "".join(f"{i}\n" for i in range(5000)))
        self.assertEqual(last, {"name": "stderr", "text": "end\n"})
        self.assertLess(len(printed), 1000)

    def test_a_progress_bar_is_redrawn_on_one_line(self):
        _, outputs = self.run_cell("from tqdm.auto import trange\nfor _ in trange(50, mininterval=0): pass")
        self.assertEqual({part["name"] for part in outputs["stream"]}, {"stderr"})
        text = "".join(part["text"] for part in outputs["stream"])
        self.assertRegex(text, r"\A(\r[^\r\n]*)+\r100%\|█+\| 50/50 \[[^\r\n]*\n\Z")

    def test_cursors_count_code_points(self):
        code = "'😀é' + linsp + 1"
        reply = self.client.complete(code, 12, reply=True, timeout=PATIENCE)["content"]
        self.assertEqual((reply["matches"], reply["cursor_start"], reply["cursor_end"]), (["linspace"], 7, 12))
        reply = self.client.inspect("'😀😀'; len(1, ", 13, reply=True, timeout=PATIENCE)["content"]
        self.assertRegex(reply["data"]["text/plain"], r"^len\(")
        self.assertEqual(self.client.comm_info(reply=True, timeout=PATIENCE)["content"]["comms"], {})

    def test_arrays_show_as_tables_of_their_corners(self):
        html = self.value("arange(10**12).reshape(10**6, -1)", "text/html")
        self.assertIn("shape (1000000, 1000000) · int64 · cpu", html)
        self.assertIn("<td>999999999999</td>", html)
        self.assertEqual(html.count("<td>"), 7 * 7)

    def cells(self, code):
        return [cell.strip() for cell in re.findall("<td>(.*?)</td>", self.value(code, "text/html")) if cell]

    def test_a_table_holds_what_print_would_show(self):
        self.assertEqual(self.cells("array([[[1.0000001, 1.0000002]]])"), ["1.0000001", "1.0000002"])
        for length in (12, 25):
            self.assertEqual(self.cells(f"arange({length})"), [str(k) for k in range(length)])
        code = "set_printoptions(precision=2, threshold=5, edgeitems=1); arange(9) / 3"
        self.assertEqual(self.cells(code), ["0.", "…", "2.67"])
        self.assertEqual(self.cells("{'<b>': array(['<i>']), 'x': ones(1)}"), ["&lt;i&gt;", "1."])
        self.assertEqual(self.cells("{'s': array(list('ab' * 15))}"), [*"ababa⋮babab"])

    def test_a_class_chooses_its_forms(self):
        code = """class Rich:
            def __getattr__(self, name): return lambda: 'never asked'
            def __repr__(self): return 'plain'
            def _repr_html_(self): return '<b>rich</b>'
            def _repr_latex_(self): return None
            def _repr_markdown_(self): return 1 / 0
            def _repr_png_(self): return b'abc', {'width': 5}
            def _repr_mimebundle_(self, include, exclude): return {'application/json': {'a': [1, 0.5, None]}}
        """
        _, outputs = self.run_cell(code + "\nRich()")
        forms = {"text/plain": "plain", "text/html": "<b>rich</b>", "image/png": "YWJj"}
        self.assertEqual(outputs["execute_result"][0]["data"], {**forms, "application/json": {"a": [1, 0.5, None]}})
        self.assertEqual(outputs["execute_result"][0]["metadata"], {"image/png": {"width": 5}})
        self.assertIn("_repr_markdown_ failed with ZeroDivisionError", outputs["stream"][0]["text"])
        self.assertEqual(self.value("Rich"), "<class '__main__.Rich'>")
        html = self.value("from IPython.display import Image; Image(url='a\"><script>')", "text/html")
        self.assertEqual(html, '<img src="a&quot;&gt;&lt;script&gt;"/>')

    def test_input_asks_the_client(self):
        def answer(request):
            self.client.input(request["content"]["prompt"].upper())

        _, outputs = self.run_cell("input('name')", allow_stdin=True, stdin_hook=answer)
        self.assertEqual(outputs["execute_result"][0]["data"]["text/plain"], "'NAME'")
        reply, _ = self.run_cell("input()", allow_stdin=True, stdin_hook=lambda _: self.manager.interrupt_kernel())
        self.assertEqual(reply["ename"], "KeyboardInterrupt")
        self.assertEqual(self.run_cell("input()", allow_stdin=False)[0]["ename"], "EOFError")

    def test_an_interrupt_ends_a_shell_command(self):
        self.client.execute("!echo begun; sleep 1000 | cat")
        while self.client.get_iopub_msg(timeout=PATIENCE)["content"].get("text") != "begun\n":
            pass
        self.control("interrupt_request")
        self.assertEqual(self.client.get_shell_msg(timeout=PATIENCE)["content"]["ename"], "KeyboardInterrupt")

    def test_a_live_figure_drops_frames_but_not_the_last(self):
        self.run_cell("fig, ax = plt.subplots(); image = ax.imshow(eye(9))")
        _, outputs = self.run_cell("for k in range(500): image.set_data(eye(9) * k / 499); plt.pause(0.001)")
        (first,), updates = outputs["display_data"], outputs["update_display_data"]
        self.assertEqual({update["transient"]["display_id"] for update in updates}, {first["transient"]["display_id"]})
        self.assertLess(len(updates), 250)
        self.assertNotEqual(first["data"], updates[-1]["data"])
        self.assertEqual(updates[-1]["data"]["image/png"], self.value("fig", "image/png"))
        _, outputs = self.run_cell("for k in range(4): ax.set_title(k); plt.pause(0.1 if k % 2 else 0)")
        titles = [update["data"]["text/plain"].split()[0] for update in outputs["update_display_data"]]
        self.assertLessEqual({"1", "3"}, set(titles))

    def test_reports_suit_a_notebook(self):
        with tempfile.TemporaryDirectory() as folder:
            _, outputs = self.run_cell(f"x = 1\n%save {folder}/a.frit\n%restore {folder}/a.frit")
        self.assertEqual({part["name"] for part in outputs["stream"]}, {"stdout"})
        names = "sin cos tan exp log sqrt tanh sinh cosh arctan arcsinh floor ceil log1p expm1 cbrt".split()
        _, outputs = self.run_cell("x = rand(9999)\n%explain " + " + ".join(f"{name}(x)" for name in names))
        self.assertRegex(outputs["stream"][0]["text"], r"\n   Fuses [^\n]{100,}\.\n")

    def test_loose_requests_are_answered(self):
        shell = self.connect(zmq.DEALER, self.client.shell_port)
        session = Session(key=self.client.session.key)
        header = json.dumps({"msg_id": "1", "msg_type": "execute_request"}).encode()
        for text, length in ((rb"\ud83d", 1), (rb"\ude00\ud83d\ude00", 2), (b"\xed", 1), (rb"\\\\ud83d", 6)):
            parts = [header, b"{}", b"{}", b'{"code": "assert len(\'%b\') == %d"}' % (text, length)]
            shell.send_multipart([b"<IDS|MSG>", session.sign(parts), *parts])
            reply, _, _, content = map(json.loads, shell.recv_multipart()[2:])
            self.assertEqual(content["status"], "ok")
            self.assertRegex(reply["date"], r":\d\d(\.\d{1,6})?Z$")

    def test_bad_messages_are_dropped(self):
        shell = self.connect(zmq.DEALER, self.client.shell_port)
        session = Session(key=self.client.session.key)
        Session(key=b"not the key").send(shell, "execute_request", {"code": "intruded = 1"})
        header = session.pack(session.msg_header("execute_request"))
        for parts in ([b"[", b"{}", b"{}", b"{}"], [b"{}"] * 4, [header, b"{}", b"{}", b"7"], [header]):
            shell.send_multipart([b"<IDS|MSG>", session.sign(parts), *parts])
        for frames in ([b""], [b"<IDS|MSG>"], [b"<IDS|MSG>", b"\xff", b"", b"", b"", b""]):
            shell.send_multipart(frames)
        session.send(shell, "execute_request", {"code": "intruded"})
        self.assertEqual(session.recv(shell, mode=0)[1]["content"]["ename"], "NameError")
        session.send(shell, "complete_request", {"code": 3, "cursor_pos": -1})
        self.assertEqual(session.recv(shell, mode=0)[1]["content"]["status"], "ok")
        session.send(shell, "unheard_of_request", {})
        self.assertEqual(session.recv(shell, mode=0)[1]["content"]["status"], "error")


class Launches(unittest.TestCase):
    def test_a_killed_kernel_restarts_on_its_ipc_sockets_with_extra_arguments(self):
        with tempfile.TemporaryDirectory() as folder:
            manager = KernelManager(kernel_name="frit", transport="ipc", ip=f"{folder}/socket")
            manager.start_kernel(extra_arguments=["--existing", "file.gpu"])
            client = manager.client()
            try:
                client.wait_for_ready(PATIENCE)
                manager.restart_kernel(now=True)
                client.wait_for_ready(PATIENCE)
                self.assertEqual(client.execute("1", reply=True, timeout=PATIENCE)["content"]["status"], "ok")
            finally:
                client.stop_channels()
                manager.shutdown_kernel(now=True)


class Notebooks(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name

    def execute(self, notebook):
        """The outputs of each cell, by its id, once none of them is an error or a complaint."""
        client = nbclient.NotebookClient(notebook, timeout=600, kernel_name="frit", coalesce_streams=True)
        client.execute(cwd=self.folder)
        outputs = {cell.id: cell.get("outputs", []) for cell in notebook.cells}
        self.assertEqual([each for own in outputs.values() for each in own if each.get("name") == "stderr"], [])
        return outputs

    def test_the_tour_runs(self):
        outputs = self.execute(nbformat.read(TOUR, 4))
        forms = {form for own in outputs.values() for output in own for form in output.get("data", {})}
        self.assertLessEqual({"text/html", "image/png"}, forms)
        self.assertEqual(["image/png" in output.data for output in outputs["tour-live"]], [True])

    def test_a_lesson_written_for_ipython_runs(self):
        outputs = self.execute(nbformat.read(LESSON, 4))
        richest = {
            name: [max(output.get("data", ["stream"]), key=lambda form: form != "text/plain") for output in own]
            for name, own in outputs.items()
        }
        expected = {
            "setup": [],
            "table": ["text/html"],
            "rich": ["text/markdown", "text/html", "text/latex", "text/html"],
            "figure": ["image/png"],
            "image": ["image/png"],
            "quiet": [],
            "progress": ["text/plain"],
            "frames": ["stream", "image/png"],
            "live": ["image/png"],
        }
        self.assertEqual({name: richest[name] for name in expected}, expected)
        self.assertEqual(outputs["shell"][0].text, "time,height,site\n0.0,10.0,north\ndrops.csv\n")
        self.assertIn("<td>south</td>", outputs["table"][0].data["text/html"])
        self.assertEqual(outputs["progress"][0].data["text/plain"], "'step 5 of 5'")
        self.assertEqual(outputs["frames"][0].text, "frame 2\n")
        self.assertRegex(outputs["captured"][0].text, r"^g = 9\.8\d\n")

    def test_papermill_sets_parameters_and_an_exported_script_runs_each_cell_once(self):
        codes = ["n = 1", "%%timeit -n 2 -r 1\nn + 1", "!echo shell\nprint(n * sum(eye(2)))"]
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in codes])
        notebook.cells[0].metadata.tags = ["parameters"]
        notebook.metadata.kernelspec = {"name": "frit", "display_name": "frit"}
        self.execute(notebook)
        done = papermill.execute_notebook(notebook, f"{self.folder}/done.ipynb", {"n": 21}, progress_bar=False)
        script, resources = nbconvert.ScriptExporter().from_notebook_node(done)
        path = Path(self.folder, "exported" + resources["output_extension"])
        path.write_text(script)
        printed = subprocess.run([FRIT, "--device", "cpu", path], capture_output=True, text=True, check=True).stdout
        self.assertRegex(printed, r"\A[^\n]* per loop [^\n]*\nshell\n42\.0\n\Z")


if __name__ == "__main__":
    FRIT = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run([FRIT, "--device", "cpu", "kernel", "install", "--prefix", prefix], check=True)
        os.environ["JUPYTER_PATH"] = f"{prefix}/share/jupyter"
        jupyter_kernel_test.TIMEOUT = PATIENCE
        unittest.main()
