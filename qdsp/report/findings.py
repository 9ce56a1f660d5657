"""What `check` found, for a terminal and for a notebook."""

from collections.abc import Iterable

from qdsp.analysis.check.results import REMARKS, Findings, LayerCheck, Proof
from qdsp.report.firmware import firmware_sections
from qdsp.report.sheet import Section, Sheet
from qdsp.report.wording import layer_list
from qdsp.text import counted

_LEGEND = (
    "Sum and Shift: the accumulator and the 32-bit left shift. 'ok +N' is a proof for every "
    "input, with N bits to spare; '-' means that the layer has none. Bytes: constants / output."
)


def findings_sheet(found: Findings) -> Sheet:
    problems = [(f"{f.op}: {f.message}", f.layer) for f in found.problems]
    remarks = [(f"{f.op}: {f.message}", f.layer) for f in found if f.kind in REMARKS]
    functions = [(f"{layer.function} ({layer.evidence})", layer.index) for layer in found.layers]
    headings = ("#", "Layer", "Sum", "Shift", "MACs", "Bytes")
    subject = (
        f"{found.model}, {counted(len(found.layers), 'layer')}, {found.macs:,} integer MACs a "
        f"sample, {counted(found.weight_bytes, 'byte')} of constants, on "
        + found.backend.replace(",", ", ")
    )
    sections = [
        Section("Problems", _by_layers(problems)),
        Section("Layers", [_LEGEND], headings, list(map(_row, found.layers)), left=(1, 2, 3)),
        Section("Remarks", _by_layers(remarks)),
        Section("Functions and evidence", _by_layers(functions)),
        *(firmware_sections(found.firmware) if found.firmware else ()),
    ]
    footnote = f"These findings are about qdsp's model of the target. {found.disclaimer}".strip()
    return Sheet(_verdict(found), not found.problems, subject, sections, footnote)


def _verdict(found: Findings) -> str:
    unknown = [finding.layer for finding in found if finding.kind == "not_modelled"]
    caveat = f" Not modelled, so nothing is known of the device: {layer_list(unknown)}."
    if found.problems:
        where = layer_list(finding.layer for finding in found.problems)
        verdict = f"{counted(len(found.problems), 'problem')}, in {where}."
    else:
        verdict = "No accumulator or left shift can overflow, and no known defect applies."
    return verdict + (caveat if unknown else "")


def _by_layers(sentences: Iterable[tuple[str, int]]) -> list[str]:
    layers: dict[str, list[int]] = {}
    for sentence, layer in sentences:
        layers.setdefault(sentence, []).append(layer)
    return [f"{layer_list(numbers)}, {sentence}" for sentence, numbers in layers.items()]


def _row(layer: LayerCheck) -> tuple[str, ...]:
    proofs = map(_status, (layer.accumulator, layer.left_shift))
    sizes = f"{layer.weight_bytes:,} / {layer.output_bytes:,}"
    return (str(layer.index), layer.op, *proofs, f"{layer.macs:,}" if layer.macs else "-", sizes)


def _status(proof: Proof | None) -> str:
    if proof is None:
        return "-"
    if proof.status != "proved":
        return proof.status
    return "ok" if proof.headroom_bits is None else f"ok +{proof.headroom_bits}"
