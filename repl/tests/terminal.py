#!/usr/bin/env python3
"""Drives a frit binary through a pseudo-terminal: editing, the commands and Ctrl-C. Needs only Python.

    terminal.py PATH/TO/frit [--device cuda:0] [--show] [unittest's arguments]

--show prints each session, with how long the first prompt and each Ctrl-C took.
"""

import argparse
import base64
import codecs
import fcntl
import os
import pty
import re
import select
import signal
import struct
import sys
import tempfile
import termios
import time
import unittest

# A bound on hangs, far above any honest wait.
PATIENCE = 120
ESCAPE = re.compile(r"\x1b(?:\[([0-9;?]*)([A-Za-z])|([78]))|(.)", re.S)
PICTURE = re.compile(r"\x1b[_P].*?\x1b\\|\x1b\].*?\x07", re.S)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Input, or the banner, which comes late where it cannot be filled in.
NOT_OUTPUT = re.compile(r"(>>>|\.\.\.)( |$)|frit \S+ on ")
UP, CTRL_C, CTRL_D, CTRL_R, BACKSPACE = "\x1b[A", "\x03", "\x04", "\x12", "\x7f"


def render(stream):
    """The rows that a terminal of unbounded size would show."""
    rows, row, column, saved = [""], 0, 0, (0, 0)
    for number, final, store, char in ESCAPE.findall(PICTURE.sub("", stream)):
        count = int(number) if number.isdigit() else 1
        if char == "\r":
            column = 0
        elif char == "\n" or final == "B":
            row += count
            rows += [""] * (row + 1 - len(rows))
        elif final == "A":
            row = max(0, row - count)
        elif final in ("C", "D"):
            column += count if final == "C" else -count
        elif final == "K":
            rows[row] = rows[row][:column]
        elif final == "J":
            rows[row:] = [rows[row][:column]]
        elif store == "7":
            saved = (row, column)
        elif store == "8":
            row, column = saved
        elif char >= " ":
            rows[row] = rows[row][:column].ljust(column) + char + rows[row][column + 1 :]
            column += 1
    return [text.rstrip() for text in rows]


class Terminal:
    def __init__(self, home, *arguments, columns=200, **environment):
        self.stream, self.notes, self.status = "", [], None
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        variables = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "FRIT_HISTORY": f"{home}/history"}
        variables.update({"FRIT_GRAPHICS": "text", "TMUX": "", "TERM_PROGRAM": "", "LC_TERMINAL": "", **environment})
        start = time.monotonic()
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", 50, columns, 0, 0))
            os.chdir(home)
            os.execve(OPTIONS.frit, [OPTIONS.frit, "--device", OPTIONS.device, *arguments], variables)
        if not arguments or "-i" in arguments:
            self.wait_for_prompt(0)
            self.notes.append(f"first prompt after {1e3 * (time.monotonic() - start):.0f} ms")
            if variables["TERM"] != "dumb":
                self.wait_until(lambda rows: "on a GPU" not in rows[0] and rows[-1] == ">>>")

    @property
    def rows(self):
        return render(self.stream)

    def send(self, keys):
        os.write(self.fd, keys.encode())

    def read(self, deadline):
        """Takes in more output. False means that the program has ended."""
        if not select.select([self.fd], [], [], max(0, deadline - time.monotonic()))[0]:
            raise AssertionError("no answer; the screen ends:\n" + "\n".join(self.rows[-15:]))
        try:
            data = os.read(self.fd, 1 << 16)
        except OSError:
            return False
        self.stream += self.decoder.decode(data)
        return bool(data)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(self.rows):
            if not self.read(deadline):
                raise AssertionError("frit ended; the screen ends:\n" + "\n".join(self.rows[-15:]))

    def wait_for_prompt(self, first_row):
        self.wait_until(lambda rows: len(rows) > first_row and rows[-1] == ">>>")

    def type(self, keys):
        """Sends keys that end an input, and gives what is then shown up to the next prompt, without the input."""
        first = len(self.rows)
        self.send(keys)
        self.wait_for_prompt(first)
        return "\n".join(row for row in self.rows[first:-1] if not NOT_OUTPUT.match(row))

    def enter(self, *lines):
        return "\n".join(self.type(line + "\r") for line in lines).strip()

    def interrupt(self, keys):
        """Starts endless work, and stops it once it shows progress."""
        self.send(keys)
        self.wait_until(lambda rows: "running, " in rows[-1])
        start = time.monotonic()
        shown = self.type(CTRL_C)
        self.notes.append(f"Ctrl-C took {1e3 * (time.monotonic() - start):.0f} ms: {keys!r}")
        return shown

    def finish(self):
        deadline = time.monotonic() + PATIENCE
        while self.read(deadline):
            pass
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status

    def close(self):
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        os.close(self.fd)
        if OPTIONS.show:
            rows = self.rows
            print("", *(rows if len(rows) < 160 else [*rows[:60], "[...]", *rows[-90:]]), *self.notes, sep="\n")


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = folder.name

    def start(self, *arguments, **settings):
        terminal = Terminal(self.home, *arguments, **settings)
        self.addCleanup(terminal.close)
        return terminal


class Editing(Case):
    def test_the_banner_comes_to_name_the_device(self):
        frit = self.start()
        frit.wait_until(lambda rows: re.match(r"frit \S+ on (cpu|cuda:\d+) \(.+\)", rows[0]))
        self.assertEqual(frit.rows[1:], [">>>"])
        frit.send(CTRL_D)
        self.assertEqual(frit.finish(), 0)

    def test_values_echo_and_errors_keep_the_variables(self):
        frit = self.start()
        self.assertEqual(frit.enter("x = arange(3)", "x * 2"), "array([0, 2, 4])")
        self.assertRegex(frit.enter("x[7]"), r"^IndexError: .*\n +at <input 3>:1")
        self.assertEqual(frit.enter("_ + x"), "array([0, 3, 6])")
        self.assertEqual(frit.enter("x;", "print('open', end='')"), "open")
        frit.send("exit(3)\r")
        self.assertEqual(frit.finish(), 3)

    def test_blocks_indent_themselves(self):
        frit = self.start()
        frit.type(f"def f(x):\rif x:\rreturn 'yes'\r{BACKSPACE}return 'no'\r\r")
        self.assertEqual(frit.rows[2:5], ["...     if x:", "...         return 'yes'", "...     return 'no'"])
        self.assertEqual(frit.enter("f(1), f(0)"), "('yes', 'no')")

    def test_a_try_waits_for_its_handler_and_a_class_completes(self):
        frit = self.start()
        self.assertEqual(frit.type(f"try:\r1 / 0\r{BACKSPACE}except ArithmeticError:\rprint('caught')\r\r"), "caught")
        frit.enter("from dataclasses import dataclass")
        frit.type("@dataclass\rclass Grid:\rspacing: float\r\r")
        frit.enter("grid = Grid(0.5)")
        self.assertEqual(frit.type("grid.spa\t\r"), "0.5")

    def test_a_progress_bar_stays_on_one_row(self):
        frit = self.start()
        frit.enter("from tqdm import trange")
        self.assertRegex(frit.enter("for _ in trange(50, mininterval=0): pass"), r"^100%\|█+\| 50/50 \[[^\n]*$")

    def test_pastes_keep_their_own_indentation(self):
        frit = self.start()
        code = "for i in range(2):\r  if i:\r    print('odd')\r  else:\r    print('even')\r\r"
        self.assertEqual(frit.type(code), "even\nodd")
        self.assertRegex(frit.type("\x1b[200~def g():\r    a = 6\r\r    return a * 7\rg()\x1b[201~\r"), r"\n42$")

    def test_completion_and_hints(self):
        frit = self.start()
        with open(f"{self.home}/helpers.gpu", "w") as file:
            file.write("print('helped')")
        frit.enter("temperature = arange(4)")
        self.assertEqual(frit.type("temper\t.sha\t\r"), "(4,)")
        self.assertEqual(frit.type("%fastm\t\r"), "fast math is off")
        self.assertEqual(frit.type("%run help\t\r"), "helped")
        frit.send("linspace(")
        frit.wait_until(lambda rows: "linspace(start, stop" in rows[-1])
        self.assertEqual(frit.type("0, 1, 2)\r"), "array([0., 1.])")
        self.assertEqual(frit.rows[-3], ">>> linspace(0, 1, 2)")
        self.assertRegex(frit.enter("linspace?"), r"^numpy.linspace\(start, stop")

    def test_history_lasts_and_can_be_searched(self):
        first = self.start()
        first.enter("'needle' * 2", "1 + 1")
        second = self.start()
        self.assertEqual(second.type(UP + "\r"), "2")
        self.assertEqual(second.type(CTRL_R + "eedl\r"), "'needleneedle'")

    def test_colour_is_optional_and_narrow_windows_work(self):
        plain = [self.start(NO_COLOR="1"), self.start(TERM="dumb")]
        for frit in (coloured := self.start(), *plain):
            self.assertIn("ZeroDivisionError", frit.enter("abs(1 / 0)"))
        self.assertRegex(coloured.stream, r"\x1b\[\d+m1\x1b\[0m")
        self.assertNotRegex(plain[0].stream, COLOUR)
        self.assertNotIn("\x1b", plain[1].stream)
        narrow = self.start(columns=24)
        self.assertEqual(narrow.enter("len('ab')"), "2")
        self.assertLess(max(map(len, narrow.rows)), 24)


class Interrupts(Case):
    def test_endless_work_stops_and_the_variables_stay(self):
        frit = self.start()
        frit.enter("x = arange(5) * 2", "sync(x)")
        endless = [
            "while True: pass\r",
            "sum(sin(arange(10**14)))\r",
            "y = x * 1.0\rwhile True: y = y * 0.5 + 1\r",
            "%timeit -n 1000000000 sum(x)\r",
        ]
        for keys in endless:
            self.assertIn("KeyboardInterrupt", frit.interrupt(keys))
            self.assertEqual(frit.enter("print(sum(x), sum(arange(10**5)))"), "20 4999950000")

    def test_an_endless_parallel_loop_stops(self):
        frit = self.start()
        frit.enter("x = ones(64)")
        self.assertIn("KeyboardInterrupt", frit.interrupt("for i in prange(64):\rwhile x[i] > 0: pass\r\r"))
        self.assertEqual(frit.enter("print(sum(x))"), "64.0")

    def test_ctrl_c_at_the_prompt_drops_the_block(self):
        frit = self.start()
        frit.send("if True:\r")
        frit.wait_until(lambda rows: rows[-1] == "...")
        frit.type(CTRL_C)
        self.assertEqual(frit.enter("1 + 1"), "2")

    def test_ctrl_c_ends_a_script(self):
        frit = self.start("-c", "print('begun')\nwhile True: pass")
        frit.wait_until(lambda rows: "begun" in rows)
        frit.send(CTRL_C)
        self.assertEqual(frit.finish(), 130)


class Habits(Case):
    def test_input_and_a_shell_command_have_the_terminal_until_ctrl_c(self):
        frit = self.start()
        for code in ("name = input('who? ')", "!read -p 'who? ' name; echo $name again"):
            for keys, shown in ((CTRL_C, "KeyboardInterrupt"), ("Ada\r", "Ada")):
                frit.send(code.replace("$", "$$") + "\r")
                frit.wait_until(lambda rows: rows[-1] == "who?")
                frit.type(keys)
                self.assertIn(shown, "\n".join(frit.rows[-6:]))
        self.assertEqual((frit.rows[-2], frit.enter("name")), ("Ada again", "'Ada'"))

    def test_displays_are_updated_and_cleared_in_place(self):
        frit = self.start()
        frit.enter("from IPython.display import clear_output")
        code = "h = display(1, display_id=True); print('below'); h.update(2); print('more')"
        self.assertEqual(frit.enter(code), "2\nbelow\nmore")
        self.assertEqual(frit.enter("for k in range(3): clear_output(wait=True); print(k); print('of 3')"), "2\nof 3")
        self.assertEqual(frit.enter("{'n': arange(2), 'x': ones(2) / 4}").split()[:5], ["n", "x", "0", "0", "0.25"])


class Figures(Case):
    LIVE = "plt.plot([1, 2])\nfor k in range(300): plt.title(f'frame {k}'); plt.pause(1e-3); k % 100 or print('at', k)"

    def test_a_live_figure_stays_in_its_place(self):
        frit = self.start("-c", self.LIVE)
        self.assertEqual(frit.finish(), 0)
        self.assertEqual(frit.rows[0].strip(), "frame 299")
        self.assertEqual([row for row in frit.rows[1:] if "at" in row or "frame" in row], ["at 0", "at 100", "at 200"])
        self.assertLess(frit.stream.count("frame"), 150)

    def test_a_figure_that_is_echoed_is_drawn_once(self):
        frit = self.start()
        frit.enter("fig, ax = plt.subplots()")
        self.assertEqual(frit.enter("ax.plot([1, 2]); fig").count("┌"), 1)

    def test_kitty_and_iterm_get_a_png_for_each_frame(self):
        for variables, start, piece in (
            ({"TERM": "xterm-kitty"}, r"\x1b_Ga=T,f=100,i=(\d+)", r"m=[01];([^\x1b]*)"),
            ({"TERM_PROGRAM": "iTerm.app"}, r"\x1b\]1337;File=inline=1;size=\d+;height=(\d+)", r":([^\x07]*)\x07"),
        ):
            frit = self.start("-c", self.LIVE, FRIT_GRAPHICS="", **variables)
            self.assertEqual(frit.finish(), 0)
            pictures = b"".join(map(base64.b64decode, re.findall(piece, frit.stream)))
            places = re.findall(start, frit.stream)
            self.assertEqual(len(set(places)), 1)
            self.assertEqual((pictures.count(b"\x89PNG\r\n"), pictures.count(b"IEND\xaeB")), (len(places),) * 2)
            self.assertEqual([row for row in frit.rows if row], ["at 0", "at 100", "at 200"])

    def test_a_terminal_is_asked_whether_it_has_sixels(self):
        for answer, has_sixels in (("\x1b[6;16;8t\x1b[?62;4;22c", True), ("\x1b[?64;22c", False)):
            frit = self.start("-c", "plt.bar([0], [1], color='r'); plt.show()", FRIT_GRAPHICS="")
            frit.wait_until(lambda _: frit.stream.endswith("\x1b[c"))
            frit.send(answer)
            self.assertEqual(frit.finish(), 0)
            self.assertEqual("┌" in frit.stream, not has_sixels)
            for picture in PICTURE.findall(frit.stream):
                self.assertRegex(picture, r'^\x1bP0;1q"1;1;640;480#0;2;100;0;0#')
                self.assertEqual(picture.count("-"), 480 // 6 - 1)
            self.assertEqual(len(PICTURE.findall(frit.stream)), has_sixels)


class Commands(Case):
    def test_the_commands(self):
        frit = self.start()
        frit.enter(f"x = rand({10**5 if OPTIONS.device == 'cpu' else 10**8})", "sync(x)", "y = x * 2")
        self.assertRegex(frit.enter("%device"), r"\* (cpu|cuda:\d+) ")
        self.assertRegex(frit.enter("%mem"), r"in use.*cached(.|\n)*\nx .*stored\ny .*pending")
        self.assertRegex(frit.enter("%explain y / sum(y)"), r"this takes \d+ kernel")
        self.assertRegex(frit.enter("%time z = sin(x) + 1"), r"s in 1 launch, plus .* to compile 1 kernel")
        self.assertRegex(frit.enter("%timeit x + 1"), r"± .* per loop.*\n1 launch per loop")
        self.assertRegex(frit.enter("%profile w = x / sum(x)"), r"GB/s(.|\n)*<input \d+>:1 +x / sum\(x\)")
        self.assertRegex(frit.enter("%ptx x + 0.5"), r"\.entry(.|\n)*// .*x \+ 0\.5")
        self.assertRegex(frit.enter("%sass x + 0.5"), r"EXIT|needs NVIDIA's ptxas and nvdisasm")
        self.assertIn("cpu", frit.enter("%doctor"))
        mean = frit.enter("print(f'{mean(x):.6f}')")
        self.assertEqual(frit.enter("%device cpu", "print(f'{mean(x):.6f}')"), mean)

    def test_a_session_survives_one_fault_after_another(self):
        frit = self.start()
        frit.enter("x = arange(100.0)", "sync(x)")
        self.assertIn("IndexError", frit.enter("x[arange(200)]"))
        self.assertIn("IndexError", frit.enter("y = x.copy(); y[arange(200)] = 1"))
        self.assertRegex(frit.enter("sync(ones(10**13))"), r"MemoryError(.|\n)*largest are x \(800 B\)")
        self.assertIn("KeyboardInterrupt", frit.interrupt("for i in prange(64):\rwhile x[i] >= 0: pass\r\r"))
        self.assertEqual(frit.enter("print(sum(x))"), "4950.0")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frit", type=os.path.abspath)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--show", action="store_true")
    OPTIONS, rest = parser.parse_known_args()
    unittest.main(argv=[sys.argv[0], *rest])
