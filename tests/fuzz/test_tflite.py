from tests.builders.random_ops import FORMS, random_case
from tests.builders.tflite import build
from tests.fuzz.models import assert_survives


def test_mutated_models_run_or_are_refused(tmp_path):
    for form in FORMS:
        (tmp_path / f"{form}.tflite").write_bytes(build(random_case(form, 0)[0]))
    assert_survives(sorted(tmp_path.iterdir()))
