"""Memory dumps as `xxd` and `hexdump -C` print them."""

import re

from qdsp.errors import FormatError
from qdsp.tensor_files.text.numerals import FLAGS, Lines

_XXD = re.compile(r"([0-9a-f]{7,16}): ((?:(?:[0-9a-f]{2})++ )++) ++(.*)", FLAGS)
_HEXDUMP = re.compile(r"([0-9a-f]{7,16})  ((?:[0-9a-f]{2} ++)++)\|(.*)\|", FLAGS)
_MAX_REPEATED_BYTES = 1 << 26


def dumped_bytes(where: str, lines: Lines) -> bytes | None:
    """The bytes of a file that `xxd` or `hexdump -C` wrote, or None if it is something else."""
    if re.fullmatch(r":[0-9a-f]{10,}", lines[0][1], FLAGS):
        raise FormatError(f"{where} is Intel HEX; convert it with `objcopy -I ihex -O binary`")
    # A line or two of titles, such as the command itself, may come first.
    starts = [(k, found) for k, (_, text) in enumerate(lines[:10]) if (found := _match(text))]
    if not starts:
        return None
    data, last, repeats, base = bytearray(), b"", False, int(starts[0][1][1], 16)
    for number, text in lines[starts[0][0] :]:
        if text == "*":
            repeats = True
            continue
        place = f"{where}, line {number}"
        if not (found := _match(text) or re.fullmatch(r"([0-9a-f]{7,16})()()", text, FLAGS)):
            raise FormatError(f"{place}: {text[:40]!r} is not part of the hex dump")
        offset = int(found[1], 16) - base
        if repeats and last and len(data) < offset <= _MAX_REPEATED_BYTES:
            data += last * ((offset - len(data)) // len(last))
        if offset != len(data):
            raise FormatError(f"{place}: a line is missing or repeated at {base + len(data):#x}")
        last, repeats = bytes.fromhex(found[2]), False
        # Groups of bytes may be little-endian words. The characters beside them tell.
        shown = re.sub(b"[^ -~]", b".", last).decode().strip()
        if found[2].find(" ") > 2 and shown != found[3].strip():
            raise FormatError(f"{place}: the byte order is in doubt; dump single bytes (`xxd -g1`)")
        data += last
    if repeats:
        raise FormatError(f"{where} ends with '*', so its length is unknown; use `hexdump -Cv`")
    return bytes(data)


def _match(text: str) -> re.Match[str] | None:
    """The characters at the right may all be spaces, which were stripped."""
    return _HEXDUMP.fullmatch(text) or _XXD.fullmatch(text + "  ")
