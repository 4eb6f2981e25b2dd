"""A sequence as one time-sampled ParticleField3DGaussianSplat."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.skeletons.usd import add_skeletons
from volucap_gs.io.splats.usd_rows import Sample
from volucap_gs.scene.mesh import Mesh
from volucap_gs.scene.pose import Motion
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.scene.splats import sanitized

_SIGMAS_IN_EXTENT = 3
_SPLATS_PER_SAVE = 1_000_000


def load_usd() -> Any:
    try:
        import pxr
        import pxr.Gf
        import pxr.Sdf
        import pxr.Usd
        import pxr.UsdGeom
        import pxr.UsdSkel
        import pxr.UsdVol
        import pxr.Vt
        from pxr.UsdVol import ParticleField3DGaussianSplat  # noqa: F401
    except ImportError:
        raise UserError(
            'USD export needs usd-core 26.3 or newer: run pip install --upgrade "usd-core>=26.3".'
        ) from None
    return pxr


def write_usd(
    path: Path,
    samples: Iterable[Sample],
    facts: SequenceFacts,
    sh_degree: int,
    from_stage: Similarity,
    proxy: Mapping[int, Mesh],
    motion: Motion,
) -> None:
    """The proxy and the motion are on the stage, and may be empty. With either, the root is a transform."""
    pxr = load_usd()
    try:
        stage = pxr.Usd.Stage.CreateNew(str(path))
        name = re.sub(r"\W|^(?=\d)|^$", "_", facts.name, flags=re.ASCII)
        field = pxr.UsdVol.ParticleField3DGaussianSplat.Define(
            stage, f"/{name}/splats" if proxy or motion else f"/{name}"
        )
        if proxy or motion:
            pxr.UsdGeom.Xform.Define(stage, f"/{name}")
            add_skeletons(pxr, stage, f"/{name}", motion, from_stage)
        if proxy:
            field.SetProxyPrim(_add_proxy(pxr, stage, f"/{name}/proxy", proxy, from_stage))
        field.CreateRadianceSphericalHarmonicsDegreeAttr(sh_degree)
        field.CreateRadianceSphericalHarmonicsCoefficientsAttr().SetMetadata("elementSize", (sh_degree + 1) ** 2)
        field.GetRadianceSphericalHarmonicsCoefficientsAttr().SetMetadata("interpolation", "vertex")
        # USD takes colours as linear unless it is told otherwise.
        pxr.Usd.ColorSpaceAPI.Apply(field.GetPrim()).CreateColorSpaceNameAttr("srgb_rec709_scene")
        stage.SetDefaultPrim(stage.GetPrimAtPath(f"/{name}"))
        _, y, z = np.abs(from_stage.rotation[:, 1])
        pxr.UsdGeom.SetStageUpAxis(stage, "Z" if z > y else "Y")
        pxr.UsdGeom.SetStageMetersPerUnit(stage, 1 / from_stage.scale)
        stage.SetTimeCodesPerSecond(facts.fps)
        stage.SetFramesPerSecond(facts.fps)
        if facts.start_timecode:
            stage.GetRootLayer().customLayerData = {"startTimecode": facts.start_timecode}
        unsaved = 0
        for index, sample in enumerate(samples):
            if index == 0:
                stage.SetStartTimeCode(sample.number)
            stage.SetEndTimeCode(sample.number)
            _add_sample(pxr, field, sample)
            unsaved += len(sample.splats)
            # Saving a binary layer frees its samples, but also appends a new table of all the times so far.
            if path.suffix != ".usda" and unsaved >= max(_SPLATS_PER_SAVE, 1000 * index):
                stage.Save()
                unsaved = 0
        stage.Save()
    except pxr.Tf.ErrorException as error:
        reason = error.args[0].commentary.strip().rstrip(".")
        raise UserError(
            f"{path.name} cannot be written ({reason}): check the folder's permissions and free space."
        ) from None


def _add_proxy(pxr: Any, stage: Any, prim_path: str, meshes: Mapping[int, Mesh], from_stage: Similarity) -> Any:
    mesh, count = pxr.UsdGeom.Mesh.Define(stage, prim_path), -1
    mesh.CreatePurposeAttr("proxy")
    mesh.CreateSubdivisionSchemeAttr("none")
    for time, (vertices, triangles) in meshes.items():
        # An unused vertex keeps hosts from blending two unrelated meshes of one length.
        points = from_stage.apply(np.concatenate([vertices, vertices[: int(len(vertices) == count)]])).astype(
            np.float32
        )
        count, vectors = len(points), pxr.Vt.Vec3fArray.FromNumpy(points)
        mesh.CreatePointsAttr().Set(vectors, time)
        mesh.CreateExtentAttr().Set(pxr.UsdGeom.PointBased.ComputeExtent(vectors), time)
        mesh.CreateFaceVertexCountsAttr().Set(pxr.Vt.IntArray.FromNumpy(np.full(len(triangles), 3, np.int32)), time)
        mesh.CreateFaceVertexIndicesAttr().Set(pxr.Vt.IntArray.FromNumpy(triangles.astype(np.int32).ravel()), time)
    return mesh.GetPrim()


def _add_sample(pxr: Any, field: Any, sample: Sample) -> None:
    splats, vectors, time = sanitized(sample.splats), pxr.Vt.Vec3fArray.FromNumpy, sample.number
    scales, opacities = np.exp(splats.log_scales), expit(splats.opacity_logits)
    reach = _SIGMAS_IN_EXTENT * scales.max(1, keepdims=True)
    extent = [(splats.means - reach).min(0), (splats.means + reach).max(0)] if len(splats) else np.zeros((2, 3))
    field.CreateExtentAttr().Set(vectors(np.array(extent, np.float32)), time)
    field.CreatePositionsAttr().Set(vectors(splats.means.astype(np.float32)), time)
    field.CreateScalesAttr().Set(vectors(scales), time)
    field.CreateOrientationsAttr().Set(pxr.Vt.QuatfArray.FromNumpy(np.roll(splats.quats_wxyz, -1, 1)), time)
    field.CreateOpacitiesAttr().Set(pxr.Vt.FloatArray.FromNumpy(opacities), time)
    field.CreateRadianceSphericalHarmonicsCoefficientsAttr().Set(vectors(splats.sh.reshape(-1, 3)), time)
    if sample.ids is not None:
        ids = pxr.UsdGeom.PrimvarsAPI(field).CreatePrimvar("splatId", pxr.Sdf.ValueTypeNames.Int64Array, "vertex")
        ids.Set(pxr.Vt.Int64Array.FromNumpy(sample.ids), time)
