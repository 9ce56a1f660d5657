"""qdsp export"""

from argparse import Namespace

from qdsp.analysis.export import export, export_paths
from qdsp.cli.messages import note, note_state
from qdsp.cli.provenance import provenance
from qdsp.cli.sound import open_job
from qdsp.files import as_path
from qdsp.model.inputs import Batch
from qdsp.model.model import network_of
from qdsp.registry import get_backend
from qdsp.text import counted, printable


def main(args: Namespace) -> int:
    backend, folder = get_backend(args.backend), as_path(args.output)
    paths = export_paths(folder, args.name)
    job = open_job(args, backend, outputs=paths if folder.is_dir() else ())
    model, samples, network = job.model, job.samples, network_of(job.model)
    note(provenance(model, backend))
    batch = Batch(model.inputs, samples.arrays)
    note_state(network.state.carried, args.independent, job.is_sound)
    batch = batch.first(min(batch.count, args.samples or batch.count))
    choices = {name: vars(args)[name] for name in ("independent", "outputs_only", "crc")}
    export(model, batch, backend, folder, args.name, **choices)
    configuration = backend.spelled_out(network.defaults)
    what = f"{counted(batch.count, 'sample')} of {model.name}"
    print(printable(f"Exported {what} on {configuration}:"))
    for path in paths:
        print(printable(f"  {path} ({path.stat().st_size:,} bytes)"))
    return job.exit_status()
