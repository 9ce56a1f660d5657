"""Memory dumps as `xxd`, `xxd -p` and `hexdump -C` print them."""

import re
from collections.abc import Sequence

from qdsp.errors import FormatError

_XXD = re.compile(r"([0-9a-f]{7,16}): ((?:(?:[0-9a-f]{2})++ )++) ++(.*)", re.IGNORECASE)
_HEXDUMP = re.compile(r"([0-9a-f]{7,16})  ((?:[0-9a-f]{2} ++)++)\|(.*)\|", re.IGNORECASE)
_ADDRESS = re.compile(r"[0-9a-f]{7,16}", re.IGNORECASE)
_PLAIN = re.compile(r"(?:[0-9a-f]{2})++", re.IGNORECASE)
_INTEL_HEX = re.compile(r":[0-9a-f]{10,}", re.IGNORECASE)
# A run of hex digits longer than this is not one number.
_LONGEST_NUMBER = 20
_MAX_REPEATED_BYTES = 1 << 26

Line = tuple[int, str]


def dumped_bytes(where: str, lines: Sequence[Line]) -> bytes | None:
    """The bytes of a dump, or None if the lines are something else."""
    if _INTEL_HEX.fullmatch(lines[0][1]):
        raise FormatError(f"{where} is Intel HEX; convert it with `objcopy -I ihex -O binary`")
    if len(lines[0][1]) > _LONGEST_NUMBER and all(_PLAIN.fullmatch(text) for _, text in lines):
        return bytes.fromhex("".join(text for _, text in lines))
    # A line or two of titles, such as the command itself, may come first.
    for first, (_, text) in enumerate(lines[:10]):
        if found := _match(text):
            return _join(where, lines[first:], int(found[1], 16))
    return None


def _match(text: str) -> re.Match[str] | None:
    # The characters at the right may all be spaces, which were stripped.
    return _HEXDUMP.fullmatch(text) or _XXD.fullmatch(text + "  ")


def _join(where: str, lines: Sequence[Line], base: int) -> bytes:
    data, last, repeats = bytearray(), b"", False
    for number, text in lines:
        if text == "*":
            repeats = True
            continue
        found = _match(text)
        if not found and not _ADDRESS.fullmatch(text):
            raise FormatError(f"{where}, line {number}: {text[:40]!r} is not part of the hex dump")
        offset = int(found[1] if found else text, 16) - base
        if repeats and len(data) < offset <= _MAX_REPEATED_BYTES:
            data += last * ((offset - len(data)) // len(last))
        if offset != len(data):
            raise FormatError(
                f"{where}, line {number}: the address should be {base + len(data):#x}; "
                "a line of the dump is missing or repeated"
            )
        repeats = False
        if found:
            last = bytes.fromhex(found[2])
            _check_byte_order(f"{where}, line {number}", last, found[2], found[3])
            data += last
    if repeats:
        raise FormatError(f"{where} ends with '*', so its length is unknown; use `hexdump -Cv`")
    return bytes(data)


def _check_byte_order(where: str, data: bytes, groups: str, characters: str) -> None:
    """Groups of bytes may be little-endian words. The characters beside them tell."""
    shown = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data)
    if len(groups.split()[0]) > 2 and shown.strip() != characters.strip():
        raise FormatError(
            f"{where}: the byte order of the groups is in doubt; dump single bytes (`xxd -g1`)"
        )
