import pytest

from qdsp.errors import FormatError
from qdsp.formats.c_array import model_bytes
from tests.support import DATA

MODEL = b"\x1c\0\0\0TFL3" + bytes(range(256))
HEX = ", ".join(f"0x{byte:02x}" for byte in MODEL)
OCTAL = "".join(f"\\{byte:03o}" for byte in MODEL[8:])
SOURCES = {
    "xxd": f"unsigned char m[] = {{\n  {HEX}\n}};\nunsigned int m_len = 264;\n",
    "generated": "// Copyright; x[] = {\n#include <cstdint>\nconst unsigned int m_size = 264;\n"
    f"alignas(16) const unsigned char m[] = {{{','.join(map(hex, MODEL))},}};",
    "attribute": f"const uint8_t m[264] DATA_ALIGN_ATTRIBUTE = {{ /* head */ {HEX} }};",
    "signed": f"int8_t m[] = {{{', '.join(str((byte ^ 128) - 128) for byte in MODEL)}}};",
    "string": f'const char m[] =\r\n  "\\x1c\\x0\\0\\0" "TFL3"\r\n  "{OCTAL}";',
    "beside_names": 'const char* a[] = {"yes", "no"}; char b[2][4] = {"x;", "y"};\n'
    f"const uint8_t m[] = {{{HEX}}}; const uint8_t* all[] = {{m}};",
    "beside_longer": f"char arena[] = {{{'0,' * 999}}}; char m[] = {{{HEX}}};",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", SOURCES)
def test_a_model_is_found(name, encoding):
    assert model_bytes(SOURCES[name].encode(encoding)) == MODEL


def test_other_files_hold_no_model():
    assert model_bytes(b"extern const unsigned char m[];") is None
    assert model_bytes((DATA / "executorch" / "mlp.pte").read_bytes()) is None


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (SOURCES["xxd"][:200], "truncated"),
        (SOURCES["xxd"] + SOURCES["signed"], "several models"),
        ("char m[] = {1, 256};", "256 does not fit"),
    ],
    ids=["cut", "two", "range"],
)
def test_doubtful_source_is_refused(source, cause):
    with pytest.raises(FormatError, match=cause):
        model_bytes(source.encode())
