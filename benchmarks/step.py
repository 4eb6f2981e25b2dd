"""A whole CPU training step at 20k splats and SH degree 3: rendering, L1 + SSIM, backward, Adam and MCMC."""

import time

import numpy as np

from benchmarks.common import chosen_take
from volucap_gs.config.settings import Settings
from volucap_gs.core.parallel import usable_cores
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.takes.folder import open_take
from volucap_gs.render.cpu.backend import CpuBackend
from volucap_gs.train.callbacks import Progress
from volucap_gs.train.from_scratch import TrainOptions, train_frame

SPLATS, STEPS, TIMED_STEPS = 20_000, 1500, 500

take = open_take(chosen_take(__doc__))
frame = load_frame(Dataset.of(take), take.frames[0], Settings(max_splats=SPLATS, fill_budget=True))
for threads in sorted({1, usable_cores()}):
    ends: list[float] = []
    options, rng = TrainOptions(STEPS, SPLATS, exact_count=True, sh_degree=3), np.random.default_rng(0)
    train_frame(
        frame,
        options,
        CpuBackend(threads),
        rng,
        [Progress(lambda _, ends=ends: ends.append(time.perf_counter()))],
    )
    # The last steps, when the count is full and every SH band is in use.
    print(f"{threads} thread(s): {1000 * (ends[-1] - ends[-1 - TIMED_STEPS]) / TIMED_STEPS:.1f} ms a step")
