#!/usr/bin/env python3
"""Tests a frit binary as a Jupyter kernel, over the loopback interface.

notebook_kernel.py PATH/TO/frit [unittest's arguments]
"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import jupyter_kernel_test
import nbclient
import nbformat
import zmq
from jupyter_client.manager import start_new_kernel
from jupyter_client.session import Session

PATIENCE = 120
TOUR = Path(__file__).resolve().parents[2] / "examples" / "tour.ipynb"


class Protocol(jupyter_kernel_test.KernelTests):
    kernel_name = "frit"
    language_name = "frit"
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
            statuses = [self.client.get_shell_msg(timeout=PATIENCE)["content"]["status"] for _ in range(2)]
            self.assertEqual(statuses, ["error", second])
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
        self.assertEqual(html.count("<td>"), 11 * 11)
        self.assertIn("<td>0.25</td><td>1.00</td>", self.value("array([[[0.25, 1]]])", "text/html"))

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


class Tour(unittest.TestCase):
    def test_every_cell_runs(self):
        notebook = nbclient.NotebookClient(nbformat.read(TOUR, 4), timeout=600).execute()
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        forms = {form for output in outputs for form in output.get("data", {})}
        self.assertLessEqual({"text/html", "image/png"}, forms)
        self.assertEqual([output for output in outputs if output.get("name") == "stderr"], [])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run([sys.argv.pop(1), "--device", "cpu", "kernel", "install", "--prefix", prefix], check=True)
        os.environ["JUPYTER_PATH"] = f"{prefix}/share/jupyter"
        jupyter_kernel_test.TIMEOUT = PATIENCE
        unittest.main()
