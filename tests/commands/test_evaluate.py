import shutil

import pytest

from tests.support.commands import rates_of, run_apart
from tests.support.data import grey, grey_rows, python_model, write_csv, write_dataset, write_files, write_shard
from tests.support.evaluating import arguments, expected_rates, score_tables, scored_and_reused

ROWS = grey_rows(60)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_dataset(folder / "d", ROWS, shards=3)
    python_model(folder / "m")
    return folder, run_apart(*arguments(folder)).result


@pytest.fixture
def scored(first_run, tmp_path):
    """A copy of the first run's folder."""
    return shutil.copytree(first_run[0], tmp_path / "copy")


@pytest.mark.slow
@pytest.mark.usefixtures("scoring_here")
class TestOnlyWhatTheStoreLacksIsScored:
    def test_the_first_run_scores_all(self, first_run):
        _, result = first_run
        assert scored_and_reused(result) == (60, 0)
        assert rates_of(result) == expected_rates(ROWS)
        assert result["execution"]["decoders"] == {"pillow": 60}

    def test_another_breakdown_scores_nothing(self, cli, first_run, scored):
        result = cli(*arguments(scored, "--by", "country", "--by", "subject")).result
        assert scored_and_reused(result) == (0, 60)
        assert len(result["by"]["subject"]) == 30
        assert result["overall"] == first_run[1]["overall"]

    def test_corrected_labels_score_nothing(self, cli, scored):
        corrected = write_csv(scored / "labels.csv", [{"filename": "0000.png", "label": "pvc"}])
        result = cli(*arguments(scored, "--labels", corrected)).result
        assert scored_and_reused(result) == (0, 60)
        assert rates_of(result) == expected_rates([ROWS[0] | {"label": "pvc"}, *ROWS[1:]])

    def test_a_replaced_shard_is_scored_alone(self, cli, scored):
        new_rows = grey_rows(20, seed=1)
        write_shard(scored / "d" / "part-0.parquet", new_rows)
        (pending,) = cli(*arguments(scored, "--dry-run")).json["pending"]
        assert (pending["images"], pending["reason"]) == (20, "1 shard new, replaced or unfinished")
        result = cli(*arguments(scored)).result
        assert scored_and_reused(result) == (20, 40)
        assert rates_of(result) == expected_rates(new_rows + ROWS[20:])

    def test_damaged_tables_are_scored_again(self, cli, scored):
        for table in score_tables(scored):
            table.write_bytes(table.read_bytes()[:200])
        assert rates_of(cli(*arguments(scored)).result) == expected_rates(ROWS)

    def test_a_changed_model_is_to_be_scored_again(self, cli, scored):
        python_model(scored / "m", "return level + 1")
        assert scored_and_reused(cli(*arguments(scored)).result) == (60, 0)
        python_model(scored / "m", "return -level")
        (pending,) = cli(*arguments(scored, "--dry-run")).json["pending"]
        assert pending["images"] == 60
        assert pending["reason"] == "its files changed"


@pytest.mark.slow
@pytest.mark.usefixtures("scoring_here")
def test_failures_can_be_allowed_and_tried_again(cli, tmp_path):
    rows = grey_rows(20)
    rows[3]["image"] = b""
    rows[8]["image"] = grey(201)
    write_dataset(tmp_path / "d", rows, shards=1)
    python_model(tmp_path / "m", f"assert level != 201 or os.path.exists('{tmp_path}/mended')\nreturn level")
    assert cli(*arguments(tmp_path)).code == 3
    assert cli(*arguments(tmp_path, "--max-failures", "20%")).code == 0

    (tmp_path / "mended").touch()
    retried = cli(*arguments(tmp_path, "--retry-failed")).result
    assert scored_and_reused(retried) == (2, 18)
    assert retried["images"]["failed"] == 1


@pytest.mark.slow
def test_models_keep_their_own_modules_and_directions_and_carry_thresholds(cli, tmp_path):
    development = grey_rows(40, seed=5)
    write_dataset(tmp_path / "d", grey_rows(40))
    write_dataset(tmp_path / "dev", development)
    python_model(tmp_path / "m")
    python_model(tmp_path / "n", "return -level", higher="bona_fide")

    plain, negated = cli(*arguments(tmp_path, "--model", tmp_path / "n", "--dev", tmp_path / "dev")).json["results"]

    assert plain["overall"]["pooled"]["eer"] == negated["overall"]["pooled"]["eer"] < 0.5
    assert plain["thresholds"]["dev_eer"]["value"] == expected_rates(development)["thresholds"]["eer"]["value"]
    assert negated["thresholds"]["dev_eer"]["value"] < 0
    strays = write_csv(tmp_path / "labels.csv", [{"filename": "elsewhere/0000.png", "label": "pvc"}])
    assert cli(*arguments(tmp_path, "--dev", tmp_path / "dev", "--labels", strays)).refused("No filename of")


@pytest.mark.slow
@pytest.mark.usefixtures("scoring_here")
def test_weights_that_do_not_fit_are_refused_and_nothing_is_scored(cli, tmp_path):
    write_dataset(tmp_path / "d", grey_rows(8), shards=1)
    description = "kind: timm\narchitecture: resnet10t\nclasses: [bona_fide, print]"
    write_files(tmp_path / "m", {"model.yaml": description, "model.safetensors": b"\x02\0\0\0\0\0\0\0{}"})
    assert cli(*arguments(tmp_path)).refused("does not load", "It lacks 'conv1.0.weight'")
    assert not score_tables(tmp_path)


@pytest.mark.parametrize("executor", ["local", "ray"])
@pytest.mark.parametrize(
    ("flags", "words"), [(["--device", "cuda"], ["GPU", "--device cpu"]), (["--actors", 3000], ["3,000 actors", "CPU"])]
)
def test_a_request_that_this_machine_cannot_meet_is_refused(cli, tmp_path, monkeypatch, executor, flags, words):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write_dataset(tmp_path / "d", grey_rows(8))
    python_model(tmp_path / "m")
    assert cli(*arguments(tmp_path, "--executor", executor, *flags)).refused(*words)


def test_a_joined_cluster_that_does_not_grow_is_waited_for_and_then_given_up_on(cli, cluster, tmp_path):
    write_dataset(tmp_path / "d", grey_rows(8))
    python_model(tmp_path / "m")
    ran = cli(*arguments(tmp_path, "--device", "cuda", "--node-timeout", 1))
    assert ran.refused("Waiting up to 1 s", "0.25 GPU", "2 CPU and 0 GPU", "--node-timeout", "--device cpu")


def without(column):
    return [{key: value for key, value in row.items() if key != column} for row in grey_rows(2, prefix="x")]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda at: shutil.rmtree(at / "d"), ["no Parquet shards", "/d"]),
        (lambda at: shutil.rmtree(at / "m"), ["no model.yaml", "/m"]),
        (lambda at: (at / "m" / "net.py").unlink(), ["'net.py'"]),
        (lambda at: (at / "m" / "model.yaml").write_text("kind: keras"), ["'keras'", "timm"]),
        (lambda at: write_shard(at / "d" / "x.parquet", without("label")), ["x.parquet", "'label'"]),
        (lambda at: write_shard(at / "d" / "x.parquet", without("image")), ["x.parquet", "'image'"]),
        (lambda at: write_shard(at / "d" / "x.parquet", grey_rows(1)), ["'0000.png'", "more than once"]),
        (lambda at: (at / "d" / "x.parquet").write_bytes(b"PAR1 half"), ["x.parquet", "damaged"]),
    ],
)
def test_bad_input_is_refused_before_scoring(cli, tmp_path, spoil, words):
    write_dataset(tmp_path / "d", grey_rows(8))
    python_model(tmp_path / "m")
    spoil(tmp_path)
    ran = cli(*arguments(tmp_path, "--device", "cpu"))
    assert ran.refused(*words), ran
    assert "Scoring" not in ran.err


def test_a_relative_store_is_refused_inside_a_ray_job(cli, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert cli("evaluate", "--dataset", "d", "--model", "m", "--out", "store").refused("'store' is relative")


def test_a_remote_store_needs_somewhere_to_track(cli):
    assert cli("evaluate", "--dataset", "d", "--model", "m", "--out", "s3://b/store").refused("--no-tracking")
