import pytest

from raypad._crossval.summary import rates_of, summarise
from raypad._reduction.compare import of_table
from raypad._reduction.request import request_from
from raypad._reporting.folds import fold_table
from raypad._runtime.options import RateOptions
from raypad.results import Fold


def fold(name, rates):
    return Fold(held_out=name, model="m", training_images=9, validation_images=2, test_images=4, rates=rates)


def test_the_mean_is_over_the_folds_that_have_a_rate_and_the_table_says_so():
    folds = [fold("a", {"eer": 0.1, "bpcer10": 0.5}), fold("b", {"eer": 0.3}), fold("c", {})]

    crossval = summarise("country", folds)

    expected = {"folds": 2, "mean": 0.2, "standard_deviation": 0.02**0.5, "lowest": 0.1, "highest": 0.3}
    assert crossval.summary["eer"].model_dump() == pytest.approx(expected)
    assert crossval.summary["bpcer10"].standard_deviation is None
    table = fold_table(crossval, "m")
    column = [row[table.headers.index("EER")] for row in table.rows]
    assert [field.text for field in column] == ["10.00", "30.00", "-", "20.00", "14.14"]
    assert column[3].small_print == "2 of 3 folds"


def test_a_fold_of_attacks_alone_has_only_its_apcer():
    request = request_from(RateOptions(threshold=("0.5",), bootstrap=0), ["model"])
    result = of_table({"score": [0.1, 0.6, 0.7, 0.8], "label": ["print"] * 4}, request=request)
    assert rates_of(result) == {"given/apcer": 0.25}
