"""qdsp cut"""

from argparse import Namespace

from qdsp.cli.messages import note
from qdsp.cli.paths import check_writable
from qdsp.cli.sound import load_model
from qdsp.errors import naming, require
from qdsp.files import as_path, atomic_write, read_bytes
from qdsp.formats.c_array import model_bytes
from qdsp.formats.tflite.cut import cut_after
from qdsp.formats.tflite.reader import IDENTIFIER, read_tflite
from qdsp.limits import MAX_MODEL_BYTES
from qdsp.model.model import path_of
from qdsp.report.wording import layer_list
from qdsp.text import printable


def main(args: Namespace) -> int:
    is_manifest = as_path(args.model).suffix.lower() == ".json"
    source = (is_manifest and path_of(load_model(args.model))) or args.model
    check_writable(args.output, args.model, source)
    # The model is not loaded, so that one with a layer that qdsp cannot run can be cut too.
    data = read_bytes(source, MAX_MODEL_BYTES)
    with naming(source):
        if data[4:8] != IDENTIFIER:
            data = model_bytes(data) or data
        require(data[4:8] == IDENTIFIER, "it is not a .tflite model, and only those can be cut")
        part, kept = cut_after(data, args.after)
        graph = read_tflite(part)
    with atomic_write(args.output) as file:
        file.write(part)
    if later := kept[args.after + 1 :]:
        note([f"Also kept, to update the state that earlier layers read: {layer_list(later)}."])
    results = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in graph.outputs)
    last = f"layer {args.after} ({graph.layers[args.after].op})"
    print(printable(f"Wrote {args.output}, which ends after {last} and gives {results}."))
    return 0
