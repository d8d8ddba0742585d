"""A matplotlib back end that shows figures in frit's notebook or terminal. Anywhere else it shows nothing."""

import io
from typing import Any

import numpy
from matplotlib import is_interactive
from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from . import _native

_MOST_COLUMNS = 120


def _png(figure: Figure, dpi: float) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=dpi, bbox_inches="tight")
    return data.getvalue()


def _half_blocks(png: bytes, columns: int) -> str:
    """Two pixels to a character, one above the other."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    rows = max(1, round(columns * image.height / image.width / 2))
    pixels = numpy.asarray(image.resize((columns, 2 * rows), Image.Resampling.LANCZOS)).tolist()
    cell = "\x1b[38;2;{};{};{};48;2;{};{};{}m\u2580".format
    lines = (zip(pixels[row], pixels[row + 1]) for row in range(0, 2 * rows, 2))
    return "\n".join("".join(cell(*upper, *lower) for upper, lower in line) + "\x1b[0m" for line in lines)


class FigureManager(FigureManagerBase):
    # Where it was last shown.
    place: str | None = None

    def show(self) -> None:
        figure, room = self.canvas.figure, _native.can_show() if _native.is_command() else None
        if room is None or (self.place and not figure.stale) or not (figure.axes or figure.artists or figure.texts):
            return
        kind, size = room
        fitting = min(pixels / inches for pixels, inches in zip(size, figure.get_size_inches()))
        png = _png(figure, min(figure.dpi, fitting) if kind == "pixels" else figure.dpi)
        if kind == "cells":
            self.place = _native.show(
                repr(figure), None, _half_blocks(png, min(int(size[0]) - 1, _MOST_COLUMNS)), self.place
            )
        else:
            self.place = _native.show(repr(figure), png, None, self.place)
        figure.stale = False

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        """A call that would wait for windows to close, closes the figures. Any other redraws them in place."""
        for manager in Gcf.get_all_fig_managers():
            manager.show()
        if block is not False and not is_interactive():
            Gcf.destroy_all()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager  # type: ignore[assignment]

    def draw_idle(self, *args: Any, **keywords: Any) -> None:
        """It is drawn when it is shown."""

    def flush_events(self) -> None:
        if self.manager is not None and is_interactive():
            self.manager.show()

    def start_event_loop(self, timeout: float = 0) -> None:
        """A pause is for the viewer, so with none it takes no time."""
        if _native.is_command() and _native.can_show() and timeout > 0:
            super().start_event_loop(timeout)


def show_open_figures() -> None:
    """At the end of a cell. The terminal keeps them open, to be drawn on line by line until `show`."""
    room = _native.can_show()
    if room is not None and (room[0] == "notebook" or is_interactive()):
        for manager in Gcf.get_all_fig_managers():
            if isinstance(manager, FigureManager):
                manager.show()
        if room[0] == "notebook":
            Gcf.destroy_all()


# So that a figure shows as itself where it ends a cell, and in `display`.
Figure._repr_png_ = lambda figure: _png(figure, figure.dpi)  # type: ignore[attr-defined]
