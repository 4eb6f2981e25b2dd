"""How many splats and training steps a frame or an avatar gets by default."""

SPLATS_PER_DETAIL = 40
DETAIL_EXPONENT = 2 / 3  # each doubling of resolution finds less new detail than the last
_WHOLE_SCENE_GAIN = 1.4  # on the splats and the steps: without masks, the background takes about half of each
MIN_SPLATS = 500
_AVATAR_SPLATS_PER_SIDE = 220
INITIAL_SPLAT_FRACTION = 0.7  # of the count before pruning


def splat_count(subject_pixels: float, density: float, max_splats: int, fill: bool, is_masked: bool = True) -> int:
    """The count to which a frame grows. Pruning then decides how many stay."""
    density *= 1 if is_masked else _WHOLE_SCENE_GAIN
    wanted = max(MIN_SPLATS, round(density * SPLATS_PER_DETAIL * subject_pixels**DETAIL_EXPONENT))
    return max_splats if fill else min(wanted, max_splats)


def automatic_steps(splats: int, on_gpu: bool, is_masked: bool = True) -> int:
    """More splats take longer to converge, and a GPU can afford more steps."""
    steps = (8000 if on_gpu else 3000) * min(1.0, splats / 30_000) ** 0.5 * max(1.0, splats / 300_000) ** 0.2
    return max(1000, int(round(steps * (1 if is_masked else _WHOLE_SCENE_GAIN), -2)))


def avatar_splats(subject_pixels: float, density: float, max_splats: int) -> int:
    """An avatar's poses agree less finely than one frame's cameras do, so more pixels bring it less."""
    return min(max_splats, max(MIN_SPLATS, round(density * _AVATAR_SPLATS_PER_SIDE * subject_pixels**0.5)))


def avatar_steps(splats: int, views: int, on_gpu: bool) -> int:
    return min(2 * automatic_steps(splats, on_gpu), max(1000, 60 * views))
