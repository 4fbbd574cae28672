import pytest

import raypad
from raypad._pipeline.monitoring.history import History
from raypad.rescore import RescoreConfig


def fingerprints(**options):
    config = RescoreConfig(
        dataset="s3://pad/data",
        model="s3://pad/model",
        out="s3://pad/store",
        gates=[{"rate": "eer", "max": "5%"}],
        **options,
    )
    history = History.for_options(config)
    return history.rates_fingerprint, history.options_fingerprint


def test_the_same_options_have_the_fingerprints_that_the_first_release_gave_them(monkeypatch):
    """A new option that enters them would make every watch start afresh."""
    monkeypatch.setattr(raypad, "__version__", "0.1.0")
    assert fingerprints() == ("90b61dad08b6", "3767b3122464")


@pytest.mark.parametrize("options", [{"executor": "ray"}, {"node_timeout": 7}, {"actors": 3}, {"engine": "ray"}])
def test_where_a_tick_runs_is_no_part_of_its_history(options):
    assert fingerprints(**options) == fingerprints()


@pytest.mark.parametrize(("options", "rates_compare"), [({"seed": 1}, True), ({"where": "country=PAN"}, False)])
def test_other_options_make_a_tick_run_again(options, rates_compare):
    usual_rates, usual_options = fingerprints()
    rates_fingerprint, options_fingerprint = fingerprints(**options)
    assert options_fingerprint != usual_options
    assert (rates_fingerprint == usual_rates) is rates_compare
