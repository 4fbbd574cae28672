from raypad._training.crop_tally import CropReport, CropTally
from raypad.results import CropCounts


def test_whole_frames_are_counted_once_by_class_among_the_images_that_decode():
    reports = [
        CropReport(number, target, filename="", digest="", decoded=number != 0, whole_frame=number == 3)
        for number, target in enumerate([0, 0, 1, 1])
    ]
    tally = CropTally()
    tally.add(reports * 2)
    assert tally.by_class(["bona_fide", "print"]) == {
        "bona_fide": CropCounts(total=1),
        "print": CropCounts(total=2, not_found=1),
    }
