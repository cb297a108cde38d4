"""What the pictures have in common."""

from typing import TYPE_CHECKING, Any

from jgscm.plot.words import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Names come from users' files, where a dollar sign is not the start of a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GREY = "#555555"

_MARGIN, _TITLE = 0.15, 0.35  # inches
_MOST_PIXELS, _LONGEST_SIDE = 16e6, 30_000


def canvas(width: float, height: float, title: str | None) -> tuple["Figure", "Axes"]:
    """A blank sheet whose coordinates are inches from the top left, with a margin and the title outside them."""
    from jgscm.plot.picture import Picture

    title = printable(title or "", 80)
    left, top = _MARGIN + max(0.1 * len(title) - width, 0) / 2, _MARGIN + _TITLE * bool(title)
    size = width + 2 * left, height + top + _MARGIN
    figure = Picture(size, dpi=int(min(100, (_MOST_PIXELS / size[0] / size[1]) ** 0.5, _LONGEST_SIDE / max(size))))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-left, width + left), ylim=(height + _MARGIN, -top))
    axes.set_axis_off()
    if title:
        axes.text(width / 2, -0.75 * _TITLE, title, ha="center", va="center", fontsize=11, **PLAIN)
    return figure, axes


def text_width(text: str, size: float, weight: str = "normal") -> float:
    """Of one line in a font of `size` points, in inches, with room for the rounding of each letter to pixels."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    return text_to_path.get_text_width_height_descent(text, FontProperties(size=size, weight=weight), False)[0] / 69
