"""qdsp identify"""

import warnings
from argparse import Namespace

from qdsp.analysis.identify import identify_samples, is_text
from qdsp.analysis.identify.sound import Sound
from qdsp.cli.messages import note_state, say
from qdsp.cli.paths import check_writable
from qdsp.cli.sound import open_job
from qdsp.errors import QdspWarning
from qdsp.files import as_path, write_text
from qdsp.model.model import network_of
from qdsp.report.matches import matches_sheet
from qdsp.report.terminal import progress_bar
from qdsp.tensor_files.samples import Samples, read_samples


def main(args: Namespace) -> int:
    job, text = open_job(args, outputs=[args.json]), {"match": args.match, "radix": args.radix}
    if args.json is not None:
        check_writable(args.json, args.device_output)
    if job.is_sound:
        samples, path = Samples(job.samples.arrays, ()), as_path(args.input)
        clips = [path / name if path.is_dir() else path for name, _ in job.clips]
        sound = Sound(job.chain, clips)
    else:
        for_input = {} if is_text(args.device_output) else text
        samples, sound = read_samples(args.input, job.model.inputs, **for_input), None
    note_state(bool(network_of(job.model).state.tensors), args.independent, job.is_sound)
    with progress_bar("Replaying"), warnings.catch_warnings():
        # The report has them among its notes.
        warnings.simplefilter("ignore", QdspWarning)
        found = identify_samples(
            job.model, samples, args.device_output, args.independent, text, sound
        )
    if args.json is not None:
        write_text(args.json, found.to_json())
    matches_sheet(found).print()
    if args.json is not None:
        say(f"wrote {args.json}")
    return job.exit_status(0 if found.fits else 1)
