"""A solution beside the soft matrix that it was rounded from."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from .problem import Problem


def picture(
    problem: Problem,
    instance: np.ndarray,
    permutation: np.ndarray,
    soft: np.ndarray | None = None,
    title: str = "",
) -> np.ndarray:
    """uint8 [480, 960, 3], or half as wide without `soft`."""
    panels = 1 if soft is None else 2
    figure = Figure(figsize=(4.8 * panels, 4.8), dpi=100, layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    problem.plot(axes[0], instance, permutation)
    axes[0].set_title(title, parse_math=False)
    if soft is not None:
        # In the items' own order, which is random, the matrix would look like noise.
        image = axes[1].imshow(soft[:, permutation], vmin=0, cmap="magma")
        axes[1].set(title="Soft matrix", xlabel="items, in the chosen order", ylabel="slot")
        axes[1].locator_params(integer=True)
        figure.colorbar(image, shrink=0.8)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
