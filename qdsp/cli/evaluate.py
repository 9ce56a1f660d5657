"""qdsp evaluate"""

import os
from argparse import Namespace
from typing import Any

from qdsp.analysis.evaluate import evaluate
from qdsp.analysis.evaluate.dataset import labelled_clips
from qdsp.cli.cluster import executor_at
from qdsp.cli.messages import say
from qdsp.cli.paths import check_writable
from qdsp.cli.sound import open_job, with_skipped
from qdsp.errors import require
from qdsp.files import write_text
from qdsp.report.evaluation import evaluation_sheet
from qdsp.report.evaluation_html import evaluation_page
from qdsp.report.terminal import progress_bar
from qdsp.text import counted


def main(args: Namespace) -> int:
    paths = [path for path in (args.json, args.html) if path is not None]
    job = open_job(args, outputs=paths)
    is_distinct = len(set(map(os.path.realpath, paths))) == len(paths)
    require(is_distinct, f"--json and --html both name {args.html}; give each its own file")
    for path in filter(os.path.isfile, paths):
        check_writable(path, *(clip for clip, _ in labelled_clips(args.input, [])))
    subject: Any = job.chain if job.describes_sound else job.model
    with (
        executor_at(args.scheduler, job.model, independent=True) as executor,
        progress_bar("Evaluating") as progress,
    ):
        found = evaluate(
            subject,
            args.input,
            backends=args.backend or ("reference", "hifi"),
            positive=args.positive,
            classes=args.classes,
            threshold=args.threshold,
            threads=args.threads,
            executor=executor,
            progress=progress,
        )
    # Files come first, so that a reader who closes the pipe early does not cost them.
    if args.json is not None:
        write_text(args.json, found.to_json())
    if args.html is not None:
        write_text(args.html, evaluation_page(found))
    evaluation_sheet(found).print()
    for path in paths:
        say(f"wrote {path}")
    count, most = len(found.disagreements), args.max_disagreements
    if is_too_many := most is not None and count > most:
        clips = counted(count, "clip")
        say(f"the backends decide differently on {clips}, and --max-disagreements allows {most}")
    return with_skipped(len(found.skipped), int(is_too_many))
