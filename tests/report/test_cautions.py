from qdsp.report.cautions import cautions
from tests.report.comparisons import agreeing, layer, overflowing


def test_layers_that_are_not_modelled_share_one_caution():
    assert cautions(agreeing()) == []
    (caution,) = cautions(agreeing(layers=tuple(layer(k, 0, 0, "not modelled") for k in (5, 7))))
    assert caution.startswith("On hifi, in layers 5, 7 (DEPTHWISE_CONV_2D): the arithmetic is not")


def test_a_repeated_warning_is_said_once_with_each_backends_total():
    warnings = (
        "reference: layer 1 (SVDF): 900 sum(s) left 32 bits",
        "reference: layer 3 (SVDF): 200 sum(s) left 32 bits",
        "hifi:core=hifi5: layer 1 (SVDF): 900 sum(s) left 32 bits",
        "hifi:core=hifi5: layer 3 (SVDF): 7 sum(s) left 32 bits",
        "hifi:core=hifi5: layer 4 (CONV_2D): the stride is dropped (a defect): beware",
        "in no known form",
    )
    assert cautions(agreeing(warnings=warnings)) == [
        "in no known form",
        "On reference and hifi:core=hifi5, in layers 1, 3 (SVDF): "
        "1,100 and 907 sum(s) left 32 bits.",
        "On hifi:core=hifi5, in layer 4 (CONV_2D): the stride is dropped (a defect): beware.",
    ]


def test_a_warning_in_different_layers_is_not_laid_on_both_backends():
    warnings = ("reference: layer 1 (ADD): odd", "hifi: layer 2 (ADD): odd")
    assert cautions(agreeing(warnings=warnings)) == [
        "On reference, in layer 1 (ADD): odd.",
        "On hifi, in layer 2 (ADD): odd.",
    ]


def test_the_warnings_of_a_real_comparison_are_joined():
    (caution,) = cautions(overflowing())
    assert caution.startswith("On reference and hifi: 2 sum(s) left 32 bits")
