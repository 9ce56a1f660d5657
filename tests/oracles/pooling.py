"""Maximum and average pooling."""

import numpy as np

from tests.oracles.steps import clamp, f32, first, float32_sum, tabulate


def pooled_shape(x, kernel_size, stride, padding, dilation, ceil_mode):
    sizes = []
    for size, kernel, step, pad, gap in zip(
        x.shape[2:], kernel_size, stride, padding, dilation, strict=True
    ):
        room = size + 2 * pad - gap * (kernel - 1) - 1
        count = (room + (step - 1 if ceil_mode else 0)) // step + 1
        sizes.append(count - (ceil_mode and (count - 1) * step >= size + pad))
    return (*x.shape[:2], *sizes)


def window(image, i, j, kernel_size, stride, padding, dilation):
    """The taps that lie inside the image, row by row."""
    rows, columns = (
        [at * stride[a] - padding[a] + k * dilation[a] for k in range(kernel_size[a])]
        for a, at in enumerate((i, j))
    )
    height, width = image.shape
    return [image[h, w].item() for h in rows for w in columns if 0 <= h < height and 0 <= w < width]


def max_pool(x, kernel_size, stride, padding, dilation, ceil_mode, tap_dilation):
    def value(b, c, i, j):
        taps = window(x[b, c], i, j, kernel_size, stride, padding, tap_dilation)
        return max(taps, default=np.iinfo(x.dtype).min)

    shape = pooled_shape(x, kernel_size, stride, padding, dilation, ceil_mode)
    return tabulate(shape, x.dtype, value)


def quantized_max_pool2d_nchw(target, input, **geometry):
    return max_pool(input, **geometry, tap_dilation=geometry["dilation"])


def quantized_max_pool2d_nhwc(target, input, **geometry):
    tap_dilation = (1, 1) if target.name == "hifi" else geometry["dilation"]
    out = max_pool(np.moveaxis(input, -1, 1), **geometry, tap_dilation=tap_dilation)
    return np.moveaxis(out, 1, -1)


def avg_pool2d(
    target,
    input,
    kernel_size,
    stride,
    padding,
    ceil_mode,
    count_include_pad,
    divisor_override,
    in_zero_point,
    channel_last,
):
    x = np.moveaxis(input, -1, 1) if channel_last else input
    zero_point = 0 if in_zero_point is None else first(in_zero_point)

    def value(b, c, i, j):
        taps = window(x[b, c], i, j, kernel_size, stride, padding, (1, 1))
        count = kernel_size[0] * kernel_size[1] if count_include_pad else len(taps)
        start, divisor = zero_point * (count - len(taps)), divisor_override or count
        if target.name == "exact":
            mean = (start + sum(taps)) / divisor
        else:
            total = float32_sum(start, taps) if x.dtype == f32 else f32(start + sum(taps))
            mean = float(total * (f32(1) / f32(divisor)))
        return mean if x.dtype == f32 else clamp(round(mean), x.dtype)

    out = tabulate(pooled_shape(x, kernel_size, stride, padding, (1, 1), ceil_mode), x.dtype, value)
    return np.moveaxis(out, 1, -1) if channel_last else out
