"""Export the programs in tests/data/exported that show state, branches and the rarer operators.

They are recorded as in export_samples.py. The samples of a program with state are one stream.
"""

import sys
from collections.abc import Callable
from functools import partial

import torch
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from export_samples import Function, Inputs, decomposed, floats, record
from torch import Tensor, nn


def rounded_division(x: Tensor, y: Tensor) -> Inputs:
    # Tenths make quotients that are nearly whole, where the ways of dividing part.
    tenths, whole, divisor = (x * 9).round(), (x * 50).to(torch.int32), (y * 4).to(torch.int32) | 1
    tenth = torch.full_like(y, 0.1)
    return (
        *(
            torch.div(left, right, rounding_mode=mode)
            for left, right in ((x, y), (tenths, tenth), (whole, divisor), (whole.long(), 4))
            for mode in ("floor", "trunc")
        ),
        *(
            function(left, right)
            for left, right in ((x, y), (tenths, tenth), (x, -0.3), (whole, divisor), (whole, -7))
            for function in (torch.fmod, torch.remainder)
        ),
    )


def exact_elementwise(x: Tensor, y: Tensor) -> Inputs:
    whole, other, halves = (x * 50).to(torch.int32), (y * 50).to(torch.int32), (x * 4).floor() / 2
    return (
        *(x.floor(), x.ceil(), x.trunc(), halves.round(), halves.sign(), whole.floor()),
        *(whole & other, whole | other, whole ^ other, whole & 12, ~whole),
        *((x > 0) & (y < 1), (x > 0) | (y < 0), (x > 0) ^ (y < 0), ~(x > 0)),
        torch.logical_xor(x > 0, y.relu()),
        *(x.clamp(y, y + 0.5), x.clamp(min=y), x.clamp(max=y), x.clamp(y + 1, y)),
        *(x.cumsum(0), x.cumsum(-1), whole.cumsum(1), (x > 0).cumsum(2)),
        *(*x.min(dim=1), x.min(), x.argmin(dim=-1), whole.argmin()),
    )


def trigonometry(x: Tensor, y: Tensor) -> Inputs:
    positive = x.abs() + 0.5
    return x.sin(), (x * 100).cos(), torch.atan2(x, y), positive.log10(), positive.log2()


def selection(x: Tensor, y: Tensor) -> Inputs:
    index, gains = (x.abs() * 9).long() % 3, torch.tensor([0.5, -2, 3])
    return (
        *(x.erf(), x.expm1(), x.atan(), x.sqrt().isnan()),
        *(x.gather(1, index), x.gather(-1, index[:1, :2]), *x.topk(3), *x.topk(2, 1, False)),
        *(x.prod(1), x.prod(-1, keepdim=True), y.prod(), (index + 1).prod(0)),
        *(nn.functional.instance_norm(x), nn.functional.instance_norm(x, None, None, gains, gains)),
    )


def scattering(x: Tensor, y: Tensor) -> Inputs:
    assigned, copied, put = x.clone(), x * 2, x.clone()
    assigned[:, 1:2] = y
    assigned[0, :, 1::2] = 7
    copied[1].copy_(y[0])
    put[:, torch.tensor([2, 0])] = y
    rows, columns = torch.tensor([[1], [-2]]), torch.tensor([0, 3, 3])
    return (
        *(assigned, copied, put, x[rows, :, columns], x[:, (y[:, 0, 0] > 0).long() - 1]),
        x.slice_scatter(y, 1, -1),
        x.select_scatter(y[:, 0], 1, 1),
        x.index_put((rows, torch.tensor(1), columns), y[:, 0, 1:], accumulate=True),
    )


def per_channel(x: Tensor) -> Inputs:
    scales, zero_points = torch.tensor([0.05, 0.011, 0.3]).double(), torch.tensor([3, 0, -20])
    halves = (x * 8).round() * 0.15
    first = decomposed.quantize_per_channel(halves, scales, zero_points, 1, -99, 127, torch.int8)
    last = decomposed.quantize_per_channel(
        x.transpose(1, 2).contiguous(), scales, zero_points + 128, 2, 0, 255, torch.uint8
    )
    return (
        *(first, last),
        decomposed.dequantize_per_channel(first, scales, zero_points, 1, -99, 127, torch.int8),
        decomposed.dequantize_per_channel(last, scales.float(), None, 2, 0, 255, torch.uint8),
    )


def branches(x: Tensor, y: Tensor) -> Inputs:
    def inner(x: Tensor, y: Tensor) -> Inputs:
        return torch.cond(x[0] > 0, torch.mul, torch.sub, (x, y)), y.abs()

    first, second = torch.cond(y[0] > 0, inner, lambda x, y: (x + 1, y * x), (x * 2, y))
    return first - second, second


class Convolutions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image = nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (1, 2), (1, 0), 2, dilation=(1, 2))
        self.depthwise = nn.ConvTranspose1d(4, 4, 4, 2, 1, groups=4, bias=False)
        self.unbatched = nn.Conv2d(4, 2, 2, padding=1)

    def forward(self, x: Tensor) -> Inputs:
        return self.image(x), self.depthwise(x.flatten(2)), self.unbatched(x[0])


class Streaming(nn.Module):
    """A delay line, a cache that is written by index, and a counter, all in buffers."""

    def __init__(self) -> None:
        super().__init__()
        self.history = nn.Buffer(torch.randn(3, 4))
        self.cache = nn.Buffer(torch.randn(2, 2, 2))
        self.position = nn.Buffer(torch.ones(1, dtype=torch.int64))

    def forward(self, x: Tensor) -> Inputs:
        before = self.history.view(12) * 2
        window = torch.cat([self.history, x])
        self.history.copy_(window[1:])
        self.cache[:, self.position] = x.view(2, 1, 2)
        self.position.copy_((self.position + 1) % 2)
        return before, window * window, self.cache + 1


def channels_last(name: str) -> None:
    layout = torch.channels_last
    module = nn.Sequential(nn.Conv2d(2, 3, 2), nn.ReLU()).to(memory_format=layout)
    both = nn.Sequential(module, Function(lambda y: (y, y.contiguous().flatten(1) * 2)))
    record(name, both, [(x.to(memory_format=layout),) for (x,) in floats((2, 2, 3, 4))])


def main(names: list[str]) -> None:
    pair, stream = partial(floats, (2, 3, 4), (2, 1, 4)), partial(floats, (1, 4))
    initialized = [InitializedMutableBufferPass(["history", "cache", "position"])]
    jobs: dict[str, Callable[[str], None]] = {
        "rounded_division": lambda name: record(name, Function(rounded_division), pair()),
        "exact_elementwise": lambda name: record(name, Function(exact_elementwise), pair()),
        "trigonometry": lambda name: record(name, Function(trigonometry), pair()),
        "selection": lambda name: record(name, Function(selection), pair()),
        "scattering": lambda name: record(name, Function(scattering), pair()),
        "per_channel": lambda name: record(name, Function(per_channel), floats((2, 3, 5))),
        "branches": lambda name: record(
            name,
            Function(branches),
            [(torch.tensor([a, 3.0]), torch.tensor([b, -5.0])) for a in (-1, 2) for b in (-1, 7)],
        ),
        "convolutions": lambda name: record(name, Convolutions(), floats((2, 4, 3, 4))),
        "cadence_convolutions": lambda name: record(name, Convolutions(), floats((2, 4, 3, 4))),
        "channels_last": channels_last,
        "streaming": lambda name: record(name, Streaming(), stream()),
        "cadence_streaming": lambda name: record(name, Streaming(), stream()),
        "streaming_in_place": lambda name: record(
            name, Streaming(), stream(), passes=initialized, run_reinplace_pass=True
        ),
    }
    for name in names or jobs:
        torch.manual_seed(0)
        jobs[name](name)


if __name__ == "__main__":
    main(sys.argv[1:])
