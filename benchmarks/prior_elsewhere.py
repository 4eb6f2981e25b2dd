"""Whether a prior helps an ordinary frame: as the start in place of the visual hull, and as a last pass on renders."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from volucap_gs.avatar.training.footage import Footage
from volucap_gs.body.surface import load_surface
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.budget import automatic_steps
from volucap_gs.dataset.frames import load_frame
from volucap_gs.metrics.scoring import mean_psnr, view_psnr
from volucap_gs.pipeline.performers import find_performer, open_source
from volucap_gs.prior.enhancer.network import Enhancer
from volucap_gs.prior.enhancer.triplets import rendered_view
from volucap_gs.prior.file import read_prior
from volucap_gs.prior.network import avatar_from, pictures_of
from volucap_gs.prior.texels import TexelBody, TexelGrid
from volucap_gs.prior.unet import on_device
from volucap_gs.render.backend import SplatTensors
from volucap_gs.render.devices import open_backend
from volucap_gs.scene.points import Points
from volucap_gs.train.from_scratch import TrainOptions, train_frame

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prior", type=Path)
parser.add_argument("take")
arguments, backend = parser.parse_args(), open_backend("cpu")
prior = read_prior(arguments.prior)
weights, *of_enhancer = (on_device(each, backend.device) for each in prior[1:])

with tempfile.TemporaryDirectory() as folder:
    source = open_source(arguments.take, TakeArguments(out_root=Path(folder)))
    number, by_height = source.dataset.take.frames[0], sorted(source.dataset.cameras, key=lambda each: each.centre[1])
    frame = load_frame(source.dataset, number, source.settings, [each.name for each in by_height[:4]])
    started = time.perf_counter()
    pose = find_performer(source, [number], None, None, lambda event: None)[0][number]
    surface, footage = load_surface(pose.rest), Footage(Path(folder, "views"))
    footage.add_frame(0, number, posture := surface.armature.posture(pose), frame.views)
    body = TexelBody.of(surface, TexelGrid.of(surface, prior.header.settings.prior_texels, backend), backend)
    start = avatar_from(weights, body, pictures_of(footage)).posed(*posture).to_splats()
    print(
        f"The prior's start takes {time.perf_counter() - started:.0f} s. PSNR is on the four lowest cameras, held out."
    )

learned = Points(start.means.astype(float), np.uint8(255 * start.base_colours.clip(0, 1)))
for steps in automatic_steps(frame.splats, False) // 3, automatic_steps(frame.splats, False):
    for name, points in {"prior": learned, "hull": frame.points}.items():
        started, options = time.perf_counter(), TrainOptions(steps, frame.splats)
        trained = train_frame(replace(frame, points=points), options, backend, np.random.default_rng(0))
        seconds, splats = time.perf_counter() - started, SplatTensors.of(trained, backend.device)
        print(f"{steps} steps from the {name}: {mean_psnr(splats, frame.held_out, backend):.2f} dB in {seconds:.0f} s")

pairs = [(rendered_view(splats, view, backend), view) for view in frame.held_out]
plain = np.mean([view_psnr(*pair) for pair in pairs])
enhanced = np.mean([view_psnr(Enhancer(*of_enhancer).enhanced(render, frame.views[0]), view) for render, view in pairs])
print(f"Renders: {plain:.2f} dB, and {enhanced:.2f} enhanced")
