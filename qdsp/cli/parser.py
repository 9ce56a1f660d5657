"""The command's arguments. Nothing heavy is imported here, so that `--help` is quick."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

import qdsp

_INPUT = "one sample or many: .npy, .npz, raw .bin, CSV or text, a C array, or a folder of those"
_BACKEND = "a target and its options, such as hifi:rounding=single"
_IN_FORCE = "(default: $QDSP_BACKEND, else reference)"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="qdsp",
        description="Which integers a quantized network gives on a Cadence HiFi DSP, where they "
        "differ from the reference kernels, and why. Start with `qdsp demo`.",
        epilog="Exit status: 0 for success, 1 for a difference past the asked limit, "
        "2 for bad input.",
    )
    parser.add_argument("--version", action="version", version=f"qdsp {qdsp.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _command(commands, "demo", "compare both targets on a small network that reads digits")
    _command(commands, "backends", "list the targets and their options")
    _run(_on_model(commands, "run", "compute a model's outputs"))
    _compare(_on_model(commands, "compare", "show where two backends differ, and why"))
    _check(_on_model(commands, "check", "find overflows and device defects, with no input"))
    _identify(_on_model(commands, "identify", "find the configuration that gives a device's dump"))
    _export(_on_model(commands, "export", "write golden vectors for a firmware test"))
    return parser


def _command(commands: Any, name: str, summary: str) -> ArgumentParser:
    return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")


def _on_model(commands: Any, name: str, summary: str) -> ArgumentParser:
    parser = _command(commands, name, summary)
    parser.add_argument("model", metavar="MODEL", help="a .pte or .tflite file, or one as C source")
    return parser


def _run(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=_INPUT)
    parser.add_argument("-b", "--backend", help=f"{_BACKEND} {_IN_FORCE}")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write .npy, .npz, .bin or .csv (default: print)"
    )
    _workers(parser)


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", nargs="?", help=f"{_INPUT} (default: random)")
    parser.add_argument(
        "-b",
        "--backend",
        action="append",
        default=[],
        help=f"{_BACKEND}. Give two, or one to compare with reference (default: reference, hifi)",
    )
    parser.add_argument("--labels", metavar="FILE", help="each sample's class, for the accuracy")
    parser.add_argument("--json", metavar="FILE", help="write the comparison as JSON")
    parser.add_argument("--html", metavar="FILE", help="write it as one self-contained page")
    parser.add_argument(
        "--max-lsb",
        type=_at_least(0),
        metavar="N",
        help="exit with 1 if an output differs by more than N steps",
    )
    parser.add_argument(
        "--samples", type=_at_least(1), metavar="N", help="without INPUT: how many (default: 100)"
    )
    parser.add_argument(
        "--seed", type=_at_least(0), metavar="N", help="without INPUT: their seed (default: 0)"
    )
    _workers(parser)


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("-b", "--backend", default="hifi", help=f"{_BACKEND} (default: hifi)")
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit with 1 for a defect, a rejected argument, or an overflow that is not ruled out",
    )


def _identify(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=_INPUT)
    parser.add_argument(
        "device_output",
        metavar="DEVICE_OUTPUT",
        help="what the device gave, in any of those formats: final outputs, or layer_<k> dumps",
    )


def _export(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=_INPUT)
    parser.add_argument("-b", "--backend", help=f"{_BACKEND} {_IN_FORCE}")
    parser.add_argument(
        "-o", "--output", metavar="DIR", required=True, help="the folder for NAME.npz and NAME.h"
    )
    parser.add_argument(
        "--name", default="golden", help="of the files, and the prefix in C (default: golden)"
    )
    parser.add_argument(
        "--samples", type=_at_least(1), metavar="N", help="export only the first N samples"
    )


def _workers(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--threads", type=_at_least(1), default=1, metavar="N", help="threads to use (default: 1)"
    )
    either.add_argument(
        "--scheduler", metavar="ADDRESS", help="use the Dask cluster there, as tcp://HOST:8786"
    )


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return number
