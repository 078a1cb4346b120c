"""Lets a window's result overwrite its input, a few rows behind where it reads."""

import numpy as np

from doctor.exporter.compiler.emitter import Emitter
from doctor.exporter.compiler.fusion import Epilogue
from doctor.exporter.compiler.views import channels_last
from doctor.exporter.kernels.convolution.windows import Image, as_image


def work_in_place(emitter: Emitter, image: Image, epilogue: Epilogue) -> None:
    """For a kernel that makes its rows in order. Each may replace rows that no later one reads."""
    x, result, down = image.view, as_image(epilogue.result), image.down
    are_whole = all(
        view.is_dense(channels_last(4))
        and view.size == view.buffer.size
        and view.buffer.is_in_arena
        for view in (x, result)
    )
    is_read_again = any(view.buffer is x.buffer for view in epilogue.views)
    if emitter.threads > 1 or not are_whole or is_read_again:
        return
    images, rows = np.ogrid[: x.shape[0], : down.results]
    written = (
        (images * down.results + rows + 1) * result.buffer.bytes // (x.shape[0] * down.results)
    )
    first_read = images * down.size + np.maximum(rows * down.stride - down.before, 0)
    ahead = written - first_read * (x.buffer.bytes // (x.shape[0] * down.size))
    emitter.may_overwrite(result.buffer, x.buffer, int(ahead.max()))
