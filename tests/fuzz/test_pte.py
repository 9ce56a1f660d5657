from tests.fuzz.models import assert_survives
from tests.support import DATA


def test_mutated_programs_run_or_are_refused():
    programs = [path for path in sorted(DATA.glob("*/*.pte")) if path.with_suffix(".npz").exists()]
    assert_survives(programs)
