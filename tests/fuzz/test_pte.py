from tests.fuzz.models import assert_survives
from tests.support import DATA


def test_mutated_programs_run_or_are_refused():
    programs = [path.with_suffix(".pte") for path in sorted(DATA.glob("ex*/*.npz"))]
    assert_survives(programs)
