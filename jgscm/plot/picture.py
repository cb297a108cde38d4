"""The figure that every picture is drawn on. Importing this loads matplotlib."""

import io

from matplotlib.figure import Figure


class Picture(Figure):
    """A notebook shows a plain `Figure` only once pyplot has been set up, which nothing here does."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()
