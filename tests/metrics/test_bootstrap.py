"""Each replicate against the oracle, on the images repeated as often as their weights say."""

import numpy as np
import pytest
from scipy.special import pdtr

from raypad._metrics import bootstrap
from raypad._metrics.bootstrap import Sample
from raypad._metrics.hashing import mix
from raypad._metrics.rates import Questions
from tests.support import oracle

QUESTIONS = Questions(aps=(10, 20, 100), bpcers=(), convention="raypad")
SEED = 3
COUNT = 6


def random_sample(random, size, mean):
    scores = np.sort(random.normal(mean, 1, size).round(2))
    return Sample(scores, subjects=random.integers(0, 2 * size, size).astype(np.uint64))


def resampled_scores(sample, replicate):
    """Seeded intervals depend on these weights, so they must never change."""
    block, draw = divmod(replicate, 4)
    salt = mix(mix(np.array([SEED], np.uint64)) + np.uint64(block))
    bits = (mix(sample.subjects ^ salt) >> np.uint64(16 * draw)) & np.uint64(0xFFFF)
    weights = pdtr(np.arange(12), 1).searchsorted((bits + 0.5) / 2**16)
    return np.repeat(sample.scores, weights).tolist()


def check_replicate(replicates, index, bona_fide, attack_groups):
    expected = oracle.headline_rates(bona_fide, attack_groups)
    assert {name: replicates[name][index] for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("size", [12, 130], ids=["scanned", "scanned and then searched"])
def test_each_replicate_has_the_rates_of_its_resampled_images(size):
    random = np.random.default_rng(size)
    bona_fide = random_sample(random, size, mean=0)
    species = {"print": random_sample(random, size, mean=1), "screen": random_sample(random, size, mean=2)}
    replicates = bootstrap.replicate(bona_fide, species, QUESTIONS, count=COUNT, seed=SEED)
    assert len(replicates.pooled["eer"]) == 1 + COUNT

    for replicate in range(COUNT):
        drawn_bona_fide = resampled_scores(bona_fide, replicate)
        prints = resampled_scores(species["print"], replicate)
        screens = resampled_scores(species["screen"], replicate)
        check_replicate(replicates.pooled, 1 + replicate, drawn_bona_fide, [prints + screens])
        check_replicate(replicates.worst_species, 1 + replicate, drawn_bona_fide, [prints, screens])
        check_replicate(replicates.species["screen"], 1 + replicate, drawn_bona_fide, [screens])


def test_sums_too_large_for_sixteen_bits_give_the_same_replicates(monkeypatch):
    """Repeating every image changes no rate, but takes the wider sums, and several chunks of replicates."""
    random = np.random.default_rng(0)
    samples = [random_sample(random, 200, mean) for mean in (0, 1)]
    small = bootstrap.replicate(samples[0], {"print": samples[1]}, QUESTIONS, count=10, seed=SEED)

    monkeypatch.setattr(bootstrap, "_WEIGHTS_AT_ONCE", 1)
    repeated = [Sample(sample.scores.repeat(400), sample.subjects.repeat(400)) for sample in samples]
    large = bootstrap.replicate(repeated[0], {"print": repeated[1]}, QUESTIONS, count=10, seed=SEED)
    for name, values in small.pooled.items():
        assert large.pooled[name] == pytest.approx(values, abs=1e-12)
