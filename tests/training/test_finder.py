"""What the card finder is taught."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def method():
    from raypad._training.starting import initial_finder
    from raypad._training.tasks import finder_task

    return initial_finder(finder_task(epochs=1).model, seed=0)


def example(*, standing=False):
    """A drawn photo as training keeps it, and its target."""
    from raypad._datasets.synthetic.scenes import specimen
    from raypad._training.finder import SIDE, laid_down

    size = (600, 1000) if standing else (800, 600)
    photo, quad = specimen("Corvessa", 0, "bona_fide", size=size)
    image = np.array(photo.resize((SIDE, SIDE)))
    target = (quad / size).astype(np.float32)
    return laid_down(image, target) if standing else (image, target)


def as_input(images):
    import torch

    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


def test_the_targets_follow_the_card_through_augmentation(method):
    """The shipped network agrees with each view's own target, and not with its neighbour's."""
    import torch

    from raypad._training.finder_losses import losses

    image, quad = example()
    views, targets = zip(*(method.augment(image, quad, None, np.random.default_rng(n)) for n in range(24)), strict=True)
    targets = torch.from_numpy(np.stack(targets))
    with torch.no_grad():
        outputs = method.train()(as_input(views))
    own = losses(outputs, targets)
    neighbours = losses(outputs, targets.roll(1, 0))
    for part in own:
        # A part is 0 where it does not apply. A few views are too hard, so the median is taken of the right targets.
        right = own[part][own[part] > 0]
        wrong = neighbours[part][neighbours[part] > 0]
        assert right.median() < wrong.mean() / 2, part


def test_validation_measures_whole_searches(method):
    import torch

    from raypad._training.finder import mean_overlap

    lying, standing = example(), example(standing=True)
    blank = (np.zeros_like(lying[0]), lying[1])
    images, quads = zip(lying, standing, blank, strict=True)
    outputs = method.eval()(as_input(images))
    rates, _ = mean_overlap(method, outputs, torch.from_numpy(np.stack(quads)))
    assert rates["iou"] == pytest.approx(2 / 3, abs=0.04)
