import numpy as np

from volucap_gs.tracking.options import TrackingOptions
from volucap_gs.tracking.reference import Reference

OPTIONS = TrackingOptions()


def second_rounds(psnrs):
    reference, behind = Reference(30.0), []
    for frame, psnr in enumerate(psnrs):
        behind += [frame] * int(psnr < reference.psnr - reference.slack(OPTIONS) - OPTIONS.second_round_db)
        reference = reference.updated(psnr, True, OPTIONS)
    return behind


def test_a_drop_that_counts_in_a_clean_take_is_within_a_noisy_takes_variation():
    noise = np.random.default_rng(0).normal(size=100)
    clean = 30 + 0.05 * noise - 0.8 * (np.arange(100) == 50)
    assert second_rounds(clean) == [50]
    assert len(second_rounds(30 + 0.5 * noise)) <= 3 < np.count_nonzero(0.5 * noise < -OPTIONS.second_round_db)
    assert 50 in second_rounds(30 + 0.5 * noise - 3 * (np.arange(100) == 50))


def test_frames_that_were_given_few_steps_do_not_lower_the_reference():
    assert Reference(30.0).updated(29.8, False, OPTIONS).psnr == 30 > Reference(30.0).updated(29.8, True, OPTIONS).psnr
