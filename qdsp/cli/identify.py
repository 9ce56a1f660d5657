"""qdsp identify"""

from argparse import Namespace

from qdsp.analysis.identify import identify
from qdsp.formats.load import load
from qdsp.report.matches import matches_sheet
from qdsp.report.terminal import progress_bar


def main(args: Namespace) -> int:
    model = load(args.model)
    with progress_bar("Trying configurations"):
        found = identify(model, args.input, args.device_output)
    matches_sheet(found).print()
    return 0 if found.fits else 1
