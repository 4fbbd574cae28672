from tests.reporting.reports import write_report
from tests.support.data import grey_rows, python_model, write_dataset


def test_thumbnails_come_only_on_request(cli, open_report, tmp_path):
    dataset = write_dataset(tmp_path / "d", grey_rows(12))
    model = python_model(tmp_path / "m")
    store = tmp_path / "store"
    options = ("--executor", "local", "--no-tracking", "--bootstrap", 0)
    assert cli("evaluate", "--dataset", dataset, "--model", model, "--out", store, *options).code == 0

    plain = open_report(write_report(tmp_path / "plain", store))
    assert plain.locator("img").count() == 0
    illustrated = open_report(write_report(tmp_path / "illustrated", store, thumbnails=True))
    assert illustrated.evaluate("[...document.images].map(image => image.naturalWidth)") == [16] * 12
