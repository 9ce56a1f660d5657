"""qdsp export"""

from argparse import Namespace

from qdsp.analysis.export import export, export_paths
from qdsp.cli.messages import note
from qdsp.cli.paths import check_writable
from qdsp.cli.provenance import provenance
from qdsp.files import as_path
from qdsp.formats.load import load
from qdsp.model.inputs import Batch
from qdsp.model.model import network_of
from qdsp.registry import get_backend
from qdsp.tensor_files.samples import read_samples
from qdsp.text import counted, printable


def main(args: Namespace) -> int:
    backend, folder = get_backend(args.backend), as_path(args.output)
    paths = export_paths(folder, args.name)
    model = load(args.model)
    samples = read_samples(args.input, model.inputs)
    note((*samples.notes, *provenance(model, backend)))
    for path in paths if folder.is_dir() else ():
        check_writable(path, args.model, args.input)
    count = min(samples.count, args.samples or samples.count)
    export(model, Batch(model.inputs, samples.arrays), count, backend, folder, args.name)
    configuration = backend.spelled_out(network_of(model).defaults)
    print(printable(f"Exported {counted(count, 'sample')} of {model.name} on {configuration}:"))
    for path in paths:
        print(printable(f"  {path} ({path.stat().st_size:,} bytes)"))
    return 0
