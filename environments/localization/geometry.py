"""Boxes and what lies under them. A box is left, top, right, bottom, as shares of the picture."""

import tensorflow as tf


def area(boxes: tf.Tensor) -> tf.Tensor:
    """[..., 4] -> [...]."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def sides(boxes: tf.Tensor) -> tf.Tensor:
    """[..., 4] -> width, height, width, height."""
    size = boxes[..., 2:] - boxes[..., :2]
    return tf.concat([size, size], -1)


def overlap(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Intersection over union of boxes [..., 4] that broadcast. It is 0 with an empty box."""
    size = tf.minimum(first[..., 2:], second[..., 2:]) - tf.maximum(first[..., :2], second[..., :2])
    shared = tf.nn.relu(size[..., 0]) * tf.nn.relu(size[..., 1])
    return shared / tf.maximum(area(first) + area(second) - shared, 1e-12)


def grid_lines(windows: tf.Tensor, cells: int, margin: float) -> tuple[tf.Tensor, tf.Tensor]:
    """The y and the x [N, cells + 1] that cut each window [N, 4], with its margin, into cells."""
    shares = tf.linspace(-float(margin), 1.0 + margin, cells + 1)
    left, top, right, bottom = tf.split(windows, 4, axis=1)
    return top + (bottom - top) * shares, left + (right - left) * shares


def coverage(boxes: tf.Tensor, ys: tf.Tensor, xs: tf.Tensor) -> tf.Tensor:
    """[N, rows, columns]: the largest share of each cell that one of the boxes [N, T, 4] covers."""

    def along(lines: tf.Tensor, axis: int) -> tf.Tensor:
        low, high = lines[:, None, :-1], lines[:, None, 1:]
        inside = tf.minimum(high, boxes[..., axis + 2, None]) - tf.maximum(
            low, boxes[..., axis, None]
        )
        return tf.nn.relu(inside) / (high - low)

    return tf.reduce_max(along(ys, 1)[..., None] * along(xs, 0)[..., None, :], 1)


def interpolate(maps: tf.Tensor, slots: tf.Tensor, ys: tf.Tensor, xs: tf.Tensor) -> tf.Tensor:
    """Reads `maps[slots]` [S, H, W, C] bilinearly at rows ys [N, R] by columns xs [N, K].

    Coordinates are indices, and are clamped. Only the values needed are touched, never a whole map.
    """
    height, width, channels = maps.shape[1:]
    flat = tf.reshape(maps, [-1, channels])

    def neighbours(places: tf.Tensor, size: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
        places = tf.clip_by_value(places, 0.0, size - 1.0)
        before = tf.minimum(tf.floor(places), size - 2.0)
        index = tf.cast(before, tf.int32)
        return [(index, 1 - (places - before)), (index + 1, places - before)]

    return tf.add_n(
        [
            tf.cast(
                tf.gather(
                    flat, (slots[:, None] * height + row)[..., None] * width + column[:, None]
                ),
                tf.float32,
            )
            * (row_weight[..., None] * column_weight[:, None])[..., None]
            for row, row_weight in neighbours(ys, height)
            for column, column_weight in neighbours(xs, width)
        ]
    )


def summed_areas(maps: tf.Tensor) -> tf.Tensor:
    """[N, H, W, C] -> [N, H + 1, W + 1, C]: the sum of all cells above and to the left."""
    return tf.pad(tf.cumsum(tf.cumsum(maps, 1), 2), [(0, 0), (1, 0), (1, 0), (0, 0)])


def pool(tables: tf.Tensor, slots: tf.Tensor, ys: tf.Tensor, xs: tf.Tensor) -> tf.Tensor:
    """The mean of each grid cell, from `summed_areas`. Outside the picture a map counts as 0."""
    ys, xs = ys * (tables.shape[1] - 1), xs * (tables.shape[2] - 1)
    sums = interpolate(tables, slots, ys, xs)
    sums = sums[:, 1:] - sums[:, :-1]
    cell_area = (ys[:, 1] - ys[:, 0]) * (xs[:, 1] - xs[:, 0])
    return (sums[:, :, 1:] - sums[:, :, :-1]) / cell_area[:, None, None, None]


def crop(pictures: tf.Tensor, slots: tf.Tensor, ys: tf.Tensor, xs: tf.Tensor) -> tf.Tensor:
    """The value at the centre of each grid cell: a bilinear crop and resize."""
    rows, columns = (
        (lines[:, 1:] + lines[:, :-1]) * (size / 2) - 0.5
        for lines, size in zip((ys, xs), pictures.shape[1:3], strict=True)
    )
    return interpolate(pictures, slots, rows, columns)
