"""When a few good tries in a segment earn an option more."""

import numpy as np
import pytest

from lowloss.context.layout import EVERYONE, UNSEEN
from lowloss.context.segments import new_segments

HERE, ELSEWHERE = np.array([EVERYONE, 1]), np.array([EVERYONE, 2])


def promise(here, elsewhere, share=0.5, others=0):
    """For option 0, after these losses. The segment has had this share of 1,000 reports.

    The request has so many `others` among its categories, whose values are new.
    """
    segments = new_segments(3, 2)
    for rows, losses, reports in ((HERE, here, share), (ELSEWHERE, elsewhere, 1 - share)):
        for loss in losses:
            segments.advance(rows, np.array([0]), np.array([float(loss)]))
        for _ in range(round(1000 * reports) - len(losses)):
            segments.advance(rows, np.array([1]), np.zeros(1))
    return segments.promise(np.array([*HERE, *[UNSEEN] * others]), 0, 1e-3)


def test_one_good_try_is_clear_only_if_the_options_other_losses_vary_little():
    assert promise([0], [0.7] * 20) == pytest.approx(0.7 * 20 / 21)
    assert promise([0], [1] * 14 + [0] * 6) == 0


def test_a_rare_value_needs_more_good_tries_than_a_common_one():
    elsewhere = [1] * 140 + [0] * 60
    assert promise([0] * 4, elsewhere) > 0.6
    assert promise([0] * 4, elsewhere, share=0.01) == 0
    assert promise([0] * 8, elsewhere, share=0.01) > 0.6


def test_so_does_a_value_among_many_categories():
    elsewhere = [1] * 140 + [0] * 60
    assert promise([0] * 4, elsewhere, others=19) == 0
    assert promise([0] * 8, elsewhere, others=19) > 0.6
