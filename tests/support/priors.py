"""Small priors on the body of tubes, which need no downloaded model."""

import numpy as np

from tests.support.avatars import bones_of, footage_of, tube_avatar, tube_body
from volucap_gs.config.prior_settings import PriorSettings
from volucap_gs.prior.file import Header, Prior, body_checksum
from volucap_gs.prior.subjects import Subject
from volucap_gs.prior.texels import TexelBody, TexelGrid
from volucap_gs.prior.unet import first_weights

SMALL = PriorSettings(prior_texels=64, prior_width=4, enhancer_width=4)


def untrained_prior():
    header = Header(body=body_checksum(tube_body()), settings=SMALL, seed=0, trained_on=[], held_out=[])
    return Prior(header, *(first_weights(shapes, np.random.default_rng(0)) for shapes in header.layout.values()))


def texel_body(backend):
    return TexelBody.of(tube_body(), TexelGrid.of(tube_body(), SMALL.prior_texels, backend), backend)


def tube_subject(folder, cpu, thighs=1, poses=2, angles=range(0, 360, 90), bend=0.1):
    """With thighs of this width, which the fitted body lacks."""
    bones = [bones_of(bend, seed, degrees=50 * seed) for seed in range(poses)]
    footage = footage_of(tube_avatar(cpu, thighs=thighs), bones, folder, cpu, angles=angles, side=110)
    return Subject(folder.name, texel_body(cpu), footage)
