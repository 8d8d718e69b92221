"""A Matplotlib figure as the frames of a GIF, for tasks that can replay."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

LAST_FRAME_MS = 2000


class Film:
    """Collects frames. Only the ``moving`` artists are drawn anew for each, in their order."""

    def __init__(self, figure: Figure, moving: Sequence[Artist]) -> None:
        self._canvas, self._moving = FigureCanvasAgg(figure), moving
        self._frames: list[Image.Image] = []
        for artist in moving:
            artist.set_animated(True)
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(figure.bbox)

    def add_frame(self) -> None:
        """Add the figure as it is now."""
        self._canvas.restore_region(self._background)
        for artist in self._moving:
            self._canvas.figure.draw_artist(artist)
        picture = Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")
        self._frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE))

    def gif(self, frame_ms: int) -> bytes:
        """The frames as a looping GIF, which rests on the last one."""
        (first, *rest), buffer = self._frames, io.BytesIO()
        lengths = [frame_ms] * len(rest) + [LAST_FRAME_MS]
        first.save(buffer, "GIF", save_all=True, append_images=rest, duration=lengths, loop=0)
        return buffer.getvalue()
