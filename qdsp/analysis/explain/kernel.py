"""The worked arithmetic of one value of a user's kernel, from the call of `dsp` that gave it."""

import bisect
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qdsp.analysis.explain.arithmetic import plain_number
from qdsp.analysis.explain.results import Place, Step
from qdsp.analysis.explain.rounding import Worksheet, decimal, overflowed, plus
from qdsp.analysis.replay import KernelProgram
from qdsp.custom.arithmetic import as_log
from qdsp.registry import Rescale, Rules, Scale

_NO_CALL = (
    "The value is not the result of one dsp.requantize or dsp.quantize, so it is shown without "
    "its arithmetic."
)
_FED_BACK = "What is rescaled differs already, since it rests on an earlier value that differs."


def worked_kernel(
    programs: Sequence[KernelProgram], place: Place, values: Sequence[np.generic]
) -> tuple[tuple[tuple[Step, ...], ...], str, str]:
    """Each side's steps, a note, and a script that repeats just that call of `dsp`."""
    sides = list(zip(programs, values, strict=True))
    try:
        logs = [_call_that_gave(program, place, value) for program, value in sides]
    except Exception:
        # The search moves results by 1, and a kernel may object to values that it never meets.
        logs = [None]
    if any(log is None for log in logs):
        results = (Step("result", p.resolution.function, str(plain_number(v))) for p, v in sides)
        return tuple((step,) for step in results), _NO_CALL, ""
    steps = (tuple(_steps(log, p.bound.rules)) for log, p in zip(logs, programs, strict=True))
    first, second = (log.total + log.bias if log.has_sum else log.x for log in logs)
    return tuple(steps), _FED_BACK if first != second else "", _script(programs, logs)


def _call_that_gave(program: KernelProgram, place: Place, value: np.generic) -> Any:
    """The log of the last rescale that moves the value when it is itself moved by 1, or None."""
    if value.dtype.kind not in "iu" or abs(int(value.item())) > 2**31:
        return None

    @functools.cache
    def watch(number: int) -> tuple[bool, Any]:
        outputs, _, log = program.call.run(program.bound, (number, int(value.item())))
        return outputs[place.output].ravel()[place.position] == value, as_log(log)

    def stays(number: int) -> bool:
        return watch(number)[0]

    count, size = watch(0)[1].rescales, program.call.outputs[place.output].size
    # Most kernels fill their output in order, which spares the search.
    number = (place.position + 1) * count // size
    if stays(number) or not stays(number + 1):
        number = bisect.bisect_left(range(1, count + 1), True, key=stays)
    return watch(number)[1] if number and watch(number)[1].result == value else None


def _steps(log: Any, rules: Sequence[Rules]) -> Iterator[Step]:
    limits = int(log.zero_point), int(log.low), int(log.high)
    if log.scale:
        yield Step("value", "given to dsp.quantize", decimal(float(log.x)))
        yield from Worksheet(log.x, 0, Rescale(Scale(divisor=log.scale), *limits), rules[1]).steps
        return
    total, bias, held = int(log.total), int(log.bias), np.int64(log.x)
    if not log.has_sum:
        yield Step("value", "given to dsp.requantize", str(held))
    else:
        yield Step("sum", "as the kernel computed it", str(total))
        yield Step("bias", plus(total, bias), str(total + bias))
        if held != total + bias:
            yield Step("accumulator", overflowed(rules[0]), str(held))
    to = Rescale(Scale.from_fixed(log.multiplier, log.shift), *limits)
    yield from Worksheet(held, 0, to, rules[0]).steps


def _script(programs: Sequence[KernelProgram], logs: Sequence[Any]) -> str:
    like = programs[0].call.kernel.like
    lines, calls = ["import qdsp"], []
    for name, program, log in zip(("first", "second"), programs, logs, strict=True):
        if log.scale:
            call = f"quantize(float('{log.x}'), {log.scale}"
        else:
            acc = f"dsp.accumulate({log.total}, {log.bias})" if log.has_sum else int(log.x)
            call = f"requantize({acc}, {log.multiplier}, {log.shift}"
        decorator = f"@qdsp.kernel(like={like!a})" if like else "@qdsp.kernel"
        body = f"    return dsp.{call}, {log.zero_point}, {log.low}, {log.high})"
        lines += ["", "", decorator, f"def {name}(dsp):", body]
        calls.append(f"    {name}.py_func(backend={program.resolution.backend!a}),")
    ending = ["print(values)", f"assert values == {[int(log.result) for log in logs]}", ""]
    return "\n".join([*lines, "", "", "values = [", *calls, "]", *ending])
