"""Each replicate against the oracle, on the images repeated as often as their weights say."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.special import pdtr

from raypad._metrics import bootstrap, weights
from raypad._metrics.bootstrap import Sample
from raypad._metrics.hashing import mix
from raypad._metrics.rates import Questions
from raypad._metrics.weights import SubjectWeights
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
    counts = pdtr(np.arange(12), 1).searchsorted((bits + 0.5) / 2**16)
    return np.repeat(sample.scores, counts).tolist()


def replicate_slice(bona_fide, species, count):
    subjects = np.concatenate([sample.subjects for sample in (bona_fide, *species.values())])
    return bootstrap.replicate(bona_fide, species, QUESTIONS, SubjectWeights(subjects, replicates=count, seed=SEED))


def check_replicate(replicates, index, bona_fide, attack_groups):
    expected = oracle.headline_rates(bona_fide, attack_groups)
    assert {name: replicates[name][index] for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("size", [10, 130], ids=["scanned", "scanned and then searched"])
def test_each_replicate_has_the_rates_of_its_resampled_images(size):
    random = np.random.default_rng(size)
    bona_fide = random_sample(random, size, mean=0)
    species = {"print": random_sample(random, size, mean=1), "screen": random_sample(random, size, mean=2)}
    replicates = replicate_slice(bona_fide, species, COUNT)
    assert len(replicates.pooled["eer"]) == 1 + COUNT

    for replicate in range(COUNT):
        drawn_bona_fide = resampled_scores(bona_fide, replicate)
        prints = resampled_scores(species["print"], replicate)
        screens = resampled_scores(species["screen"], replicate)
        check_replicate(replicates.pooled, 1 + replicate, drawn_bona_fide, [prints + screens])
        check_replicate(replicates.species["screen"], 1 + replicate, drawn_bona_fide, [screens])


@pytest.mark.parametrize("most_kept", [0, 10_000], ids=["weights drawn each time", "weights kept"])
def test_sums_too_large_for_sixteen_bits_give_the_same_replicates(monkeypatch, most_kept):
    """Repeating every image changes no rate, but takes the wider sums, and several chunks of replicates."""
    random = np.random.default_rng(0)
    samples = [random_sample(random, 200, mean) for mean in (0, 1)]
    small = replicate_slice(samples[0], {"print": samples[1]}, count=10)

    monkeypatch.setattr(bootstrap, "_WEIGHTS_AT_ONCE", 1)
    monkeypatch.setattr(weights, "_MOST_KEPT_WEIGHTS", most_kept)
    repeated = [Sample(sample.scores.repeat(400), sample.subjects.repeat(400)) for sample in samples]
    large = replicate_slice(repeated[0], {"print": repeated[1]}, count=10)
    for name, values in small.pooled.items():
        assert large.pooled[name] == pytest.approx(values, abs=1e-12)


def test_an_ap_that_is_asked_for_twice_is_one_rate():
    sample = random_sample(np.random.default_rng(0), 10, mean=0)
    questions = Questions(aps=(10, 20, 100, Fraction(100)), bpcers=(), convention="raypad")
    subject_weights = SubjectWeights(sample.subjects, replicates=COUNT, seed=SEED)
    replicates = bootstrap.replicate(sample, {"print": sample}, questions, subject_weights)
    assert list(replicates.pooled) == ["eer", "bpcer10", "bpcer20", "bpcer100", "av_rank"]


def test_a_binned_sample_gives_the_same_replicates_by_sums_and_by_a_matrix_product(monkeypatch):
    random = np.random.default_rng(0)
    groups = np.arange(9, dtype=np.uint64)
    bona_fide = Sample(np.arange(12.0), groups, binned=random.integers(0, 4, (12, 9)))
    species = {"print": Sample(np.arange(12.0) + 5, groups, binned=random.integers(0, 4, (12, 9)))}
    by_sums = replicate_slice(bona_fide, species, COUNT)
    monkeypatch.setattr(bootstrap, "_MOST_IMAGES_UNBINNED", 0)
    by_product = replicate_slice(bona_fide, species, COUNT)
    for name, values in by_sums.pooled.items():
        assert by_product.pooled[name].tolist() == values.tolist()
