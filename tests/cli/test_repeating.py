import pytest

from raypad._cli.repeating import seconds_in
from raypad.errors import InputError


@pytest.mark.parametrize(("duration", "seconds"), [("90s", 90), ("1h 30m", 5400), ("0.5d", 43_200)])
def test_a_duration_is_the_sum_of_its_parts(duration, seconds):
    assert seconds_in(duration) == seconds


@pytest.mark.parametrize("duration", ["90", "0s", "1 week", "1h soon"])
def test_anything_else_is_refused(duration):
    with pytest.raises(InputError, match="--every cannot be"):
        seconds_in(duration)
