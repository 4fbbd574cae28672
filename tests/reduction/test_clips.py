"""`--per`, against the plain reduce of clips that are gathered one frame at a time."""

import math
import statistics
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad.errors import InputError
from raypad.metrics import MetricsConfig, metrics, rates
from tests.support.commands import rates_of
from tests.support.data import write_csv

RULES = {"mean": statistics.fmean, "median": statistics.median, "max": max, "min": min}


def random_frames(seed):
    """In no order. Scores are in eighths, so that sums are exact and clips tie."""
    random = np.random.default_rng(seed)
    frames = []
    for clip in range(30):
        label = ["bona_fide", "print", "bona_fide", "screen"][clip % 4]
        for frame in range(random.integers(1, 7)):
            score = random.integers(-8, 8) / 8 + (label != "bona_fide") / 2
            frames.append(
                {
                    "filename": f"{clip}/{frame}.jpg",
                    "clip": f"c{clip}",
                    "subject": f"s{clip // 2}",
                    "label": "Real" if label == "bona_fide" and frame % 2 else label,
                    "country": "PER" if random.random() < 0.05 else ["CHL", "MEX"][clip // 15],
                    "split": "train" if random.random() < 0.1 else "test",
                    "score": None if random.random() < 0.08 else score,
                }
            )
    return [frames[row] for row in random.permutation(len(frames))]


def clips_by_hand(frames, rule, higher):
    by_clip = defaultdict(list)
    for frame in frames:
        if frame["split"] == "test":
            by_clip[frame["clip"]].append(frame)
    most_suspect = math.inf if higher == "attack" else -math.inf
    clips = []
    for name, own in by_clip.items():
        score = RULES[rule]([most_suspect if frame["score"] is None else frame["score"] for frame in own])
        country, *others = {frame["country"] for frame in own}
        clips.append(own[0] | {"filename": name, "score": score, "country": "mixed" if others else country})
    return pa.Table.from_pylist(clips)


def result_of_files(frames, folder, **options):
    for number in range(3):
        pq.write_table(pa.Table.from_pylist(frames[number::3]), folder / f"{number}.parquet")
    (result,) = metrics(MetricsConfig(scores=folder, where="split=test", **options)).results
    return result


@pytest.mark.parametrize("higher", ["attack", "bona_fide"])
@pytest.mark.parametrize(("seed", "rule"), list(enumerate(RULES)))
@pytest.mark.parametrize("part_rows", [40, 1000])
def test_clips_have_the_rates_and_intervals_of_those_made_by_hand(tmp_path, monkeypatch, seed, rule, higher, part_rows):
    frames = random_frames(seed + part_rows)
    expected = rates(clips_by_hand(frames, rule, higher), higher=higher, bootstrap=10)
    monkeypatch.setattr(tables, "PART_ROWS", part_rows)
    for module in ("raypad._datasets.buckets", "raypad._reduction.buckets"):
        monkeypatch.setattr(f"{module}.CACHED_ROWS", part_rows // 2)
    if higher == "attack":
        frames.sort(key=lambda frame: frame["clip"])
    result = result_of_files(frames, tmp_path, per=f"clip:{rule}", higher=higher, bootstrap=10)
    assert rates_of(result) == rates_of(expected)
    assert result.resampling.over == "subjects"
    tested = [frame["score"] for frame in frames if frame["split"] == "test"]
    assert (result.clips.frames, result.clips.failed_frames) == (len(tested), tested.count(None))


def test_ray_makes_the_same_clips(cluster, tmp_path, monkeypatch):
    frames = random_frames(0)
    monkeypatch.setattr(tables, "PART_ROWS", 40)
    result = result_of_files(frames, tmp_path, per="clip", bootstrap=0, engine="ray")
    assert rates_of(result) == rates_of(rates(clips_by_hand(frames, "mean", "attack"), bootstrap=0))


@pytest.mark.parametrize("rule", RULES)
def test_failing_a_hard_frame_never_gets_a_clip_accepted(rule):
    table = {"clip": list("aaab"), "label": ["real"] * 3 + ["print"]}
    for scores in ([1, 1, 9, 9], [1, 9, 9, 9], [9, 9, 9, 9]):
        options = {"per": f"clip:{rule}", "threshold": 2, "bootstrap": 0}
        honest = rates(table | {"score": scores}, **options)
        skipping = rates(table | {"score": [None if score == 9 else score for score in scores]}, **options)
        assert skipping.overall.at["given"] == honest.overall.at["given"]


def test_a_constant_model_stays_constant():
    table = {"clip": list("aaabb"), "label": ["real"] * 3 + ["print"] * 2, "score": [0.1] * 5}
    assert rates(table, per="clip", bootstrap=0).unranked == "All finite scores are equal."


def test_frames_that_share_a_filename_take_their_videos_label(cli, tmp_path):
    frames = [("a", 1), ("a", 3), ("b", 9), ("b", 0), ("b", 3)]
    scores = write_csv(tmp_path / "s.csv", [{"filename": name, "score": score} for name, score in frames])
    (tmp_path / "l.csv").write_text("filename,label\na,real\nb,print\nlost,print\n")
    command = ("metrics", scores, "--labels", tmp_path / "l.csv", "--bootstrap", 0)
    assert "--per filename" in cli(*command).out
    assert "1 clip failed (missing): 'lost'" in cli(*command, "--per", "filename").out
    result = cli(*command, "--per", "filename", "--dev", scores, "--json").result
    assert (result["images"]["total"], result["images"]["repeated"]) == (3, 0)
    assert result["thresholds"]["dev_eer"]["value"] == 4
    assert "per:filename:mean" in result["signature"]


def test_frames_that_a_model_left_out_need_their_clip_in_the_labels(cli, tmp_path):
    (tmp_path / "s.csv").write_text("filename,clip,score\na1,a,1\nb1,b,2\n")
    (tmp_path / "l.csv").write_text("filename,label\na1,real\na2,real\nb1,print\n")
    ran = cli("metrics", tmp_path / "s.csv", "--labels", tmp_path / "l.csv", "--per", "clip")
    assert ran.refused("--per names the column 'clip'", "'a2'")


def test_an_image_with_no_clip_is_one_and_the_work_is_still_counted_by_image():
    table = {"filename": list("abc"), "clip": ["v", "v", None], "label": ["real", "real", "print"], "score": [1, 2, 3]}
    result = rates(table | {"seconds": [1.0, 2.0, 3.0], "whole_frame": [True, True, False]}, per="clip", bootstrap=0)
    assert (result.images.total, result.images.whole_frame, result.execution.seconds_per_image) == (2, 2, 2)
    assert "1 image with an empty 'clip'" in result.notes[0]


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"label": ["real", "print"]}, {}, "'v' differ in 'label': 'real' and 'print'"),
        ({"subject": [1, 2]}, {}, "differ in 'subject'"),
        ({"clip": ["v", ""]}, {}, "--where 'clip!='"),
        ({}, {"per": "clip:mode"}, "mean, median, max, min"),
        ({}, {"per": "video"}, "--per names the column 'video'"),
        ({}, {"per": "score"}, "--per cannot be 'score'"),
        ({}, {"where": "label=print"}, "no rows with label = 'print'"),
    ],
)
def test_what_makes_no_clips_is_refused(columns, options, words):
    with pytest.raises(InputError, match=words):
        rates({"clip": ["v", "v"], "label": ["real", "real"], "score": [1, 2]} | columns, **{"per": "clip"} | options)
