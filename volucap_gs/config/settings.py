"""What an operator can set, and how a profile and flags combine."""

import difflib
import re
import tomllib
import zlib
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.crop import crop_text
from volucap_gs.config.prior_settings import PriorSettings
from volucap_gs.core.choices import Axes, MaskSource, Mode, PointSource, StrategyName
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import profile_folder
from volucap_gs.core.parsing import (
    count_text,
    parse_count,
    parse_decimal,
    parse_rate,
    parse_resolution,
    resolution_text,
)
from volucap_gs.io.takes.cameras import CameraChoice
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.scene.stage import StageHints, parse_up

FILE_VERSION = 1
MAX_FILE_BYTES = 1_000_000
MAX_SPLATS = 50_000_000
FOUR_D_ONLY = "iterations", "coarse_iterations", "batch_size", "densify_until", "opacity_reset_interval", "window"

_Count = BeforeValidator(parse_count)
_AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_Decimal = BeforeValidator(parse_decimal)
_BACKSLASH_ADVICE = r"put a path with backslashes in single quotes, like 'D:\takes'"


def checked_text(text: str) -> str:
    """TOML reads the \\n and \\t of "D:\\new\\takes" as control characters."""
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError(_BACKSLASH_ADVICE)
    if not text.strip():
        raise ValueError("it is empty")
    return text.strip()


def _direction(text: str) -> str:
    try:
        parse_up(text)
    except UserError:
        raise ValueError("give an axis such as z or -y, or numbers like 0,0.6,0.8") from None
    return text.removeprefix("+")


def _camera_texts(value: Any, default_word: str) -> tuple[str, ...]:
    """One text, one number, or a list of them. The word for the default lets a flag undo the studio's setting."""
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, bool) or not isinstance(item, str | int) for item in items):
        raise ValueError('give names or numbers, like "CAM07,CAM12"')
    return tuple(text for item in items if (text := str(item).strip()).lower() not in ("", "-", default_word))


Text = Annotated[str, AfterValidator(checked_text)]
Number = Annotated[float, _Decimal]
Rate = Annotated[float, BeforeValidator(parse_rate), Field(gt=0, le=10_000)]


class StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Model = TypeVar("Model", bound=BaseModel)


class InputSettings(StrictModel):
    """How a take is read. A studio settings file may give these."""

    masks: Annotated[MaskSource, _AnyCase] = MaskSource.AUTO
    sam_model: Text = "facebook/sam2.1-hiera-tiny"
    undistorted: bool = False
    up: Annotated[str, _AnyCase, AfterValidator(_direction)] | None = None
    metres_per_unit: Annotated[float, _Decimal, Field(gt=0)] | None = None
    floor: Annotated[float, _Decimal] | None = None
    skip_cameras: Annotated[tuple[str, ...], BeforeValidator(partial(_camera_texts, default_word="none"))] = ()
    only_cameras: Annotated[tuple[str, ...], BeforeValidator(partial(_camera_texts, default_word="all"))] = ()

    def take_options(self) -> TakeOptions:
        return TakeOptions(
            undistorted=self.undistorted,
            reads_masks=self.masks.reads_given,
            hints=StageHints(self.up, self.metres_per_unit, self.floor),
            cameras=CameraChoice(self.skip_cameras, self.only_cameras),
        )


class Settings(InputSettings):
    """Every setting that changes the trained splats."""

    mode: Annotated[Mode, _AnyCase] = Mode.TRACKED
    strategy: Annotated[StrategyName, _AnyCase] = StrategyName.MCMC
    res: Annotated[int, BeforeValidator(parse_resolution), Field(ge=32)] = 4096
    max_splats: Annotated[int, _Count, Field(ge=100, le=MAX_SPLATS)] = 3_000_000
    splat_density: Annotated[float, _Decimal, Field(gt=0, le=1000)] = 1.0
    fill_budget: bool = False
    steps: Annotated[int, _Count, Field(ge=1, le=1_000_000)] | None = None
    sh_degree: Annotated[int, Field(ge=0, le=3)] = 1
    seed: Annotated[int, Field(ge=0)] = 0
    holdout: Annotated[int, Field(ge=0)] = 0
    points: Annotated[PointSource, _AnyCase] = PointSource.AUTO
    ssim_weight: Annotated[float, Field(ge=0, le=1)] = 0.2
    over_plate: bool = True
    correct_cameras: bool = True
    crop: Annotated[Text, AfterValidator(crop_text)] | None = None
    crop_to_subject: bool = True
    coarse_to_fine: bool = True
    as_published: bool = False
    iterations: Annotated[int, _Count, Field(ge=1, le=1_000_000)] | None = None
    coarse_iterations: Annotated[int, _Count, Field(ge=1, le=1_000_000)] | None = None
    batch_size: Annotated[int, Field(ge=1, le=64)] | None = None
    densify_until: Annotated[int, _Count, Field(ge=0)] | None = None
    opacity_reset_interval: Annotated[int, _Count, Field(ge=10)] | None = None
    window: Annotated[int, Field(ge=9)] | None = None  # shorter ones would overlap too little to blend

    def without_training(self) -> Self:
        """Only what shapes a frame's views and starting points."""
        return type(self)(**self.model_dump(include={*InputSettings.model_fields, "res", "points"}), over_plate=False)

    def folder_name(self, job: str) -> str:
        """Different settings never share a name."""
        words = [job, resolution_text(self.res)]
        named = {"mode", "res", "max_splats", "strategy"}
        if job == "prepared":
            named.add("over_plate")
        else:
            words += [self.strategy, count_text(self.max_splats)]
        for name, value in self.model_dump(mode="json", exclude_defaults=True, exclude=named).items():
            word = name.replace("_", "-")
            value = ",".join(value) if isinstance(value, list) else value
            if isinstance(value, bool):
                words.append(word if value else f"no-{word}")
            elif re.fullmatch(r"[\w.,+-]{1,24}", str(value)):
                words.append(f"{word}-{value}")
            else:  # a path, say
                words.append(f"{word}-{zlib.crc32(ascii(value).encode()):08x}")
        return "_".join(words)


class Outputs(StrictModel):
    """How results are written. Changing these never retrains."""

    axes: Annotated[Axes, _AnyCase] = Axes.Y_DOWN
    ply: bool = True
    pad_sh: bool = False
    audio: Path | None = None
    quality: Annotated[float, Field(gt=0)] | None = None
    colmap: bool = True
    text: bool = False
    keep_images: bool = False

    @property
    def writes_models(self) -> bool:
        """A run that keeps only its `.vgs` skips the COLMAP models, ten times its size, unless it asks for them."""
        return self.keep_images or (self.colmap and (self.ply or "colmap" in self.model_fields_set))


def built_in_profiles() -> dict[str, Path]:
    return {file.stem: file for file in profile_folder().glob("*.toml")}


def read_profile(name: str) -> dict[str, Any]:
    built_in = built_in_profiles()
    file = built_in.get(name.lower()) or Path(name)
    if not file.is_file():
        raise UserError(f"There is no profile {name}: choose {', '.join(sorted(built_in))} or a TOML file.")
    return read_toml(file, "profile")


def read_toml(file: Path, kind: str) -> dict[str, Any]:
    """A TOML file's values, without its version."""
    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{file} is over 1 MB, too large for a {kind}: check that it is the right file.")
    try:
        table = tomllib.loads(data.decode("utf-8-sig") + "\n")  # so that an error in the last line names that line
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text: save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f'{file} is not valid TOML ({error}): write lines like up = "z", {_BACKSLASH_ADVICE}, '
            "and retype a pasted line, which may hold no-break spaces."
        ) from None
    values = with_plain_keys(table, str(file))
    if values.pop("version", FILE_VERSION) not in (FILE_VERSION, str(FILE_VERSION)):
        raise UserError(f"{file} is not a version {FILE_VERSION} {kind}: upgrade volucap-gs, or fix its version.")
    return values


def with_plain_keys(table: Mapping[str, Any], where: str) -> dict[str, Any]:
    values = {key.strip().lower().replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise UserError(f"{where} has the same setting twice, in two spellings: remove one.")
    return values


def validate_values(
    kind: type[Model],
    values: Mapping[str, Any],
    file: str | None,
    flags: Collection[str] = (),
    others: Collection[str] = (),
) -> Model:
    """An error names the flag, if it is in `flags`, or else the file. `others` are further keys to suggest."""
    try:
        return kind(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            known = [*kind.model_fields, *others]
            nearest = difflib.get_close_matches(name, known, 1) or known
            raise UserError(f"{file} has no such setting as {name}: use {', '.join(nearest)}.") from None
        where = f"--{name.replace('_', '-')}" if name in flags else f"In {file}, {name} ="
        reason = fault["msg"].removeprefix("Value error, ").replace("Input", "it")
        raise UserError(f"{where} {fault['input']} is not usable: {reason}.") from None


def resolve_settings(
    profile: str | None, flags: Mapping[str, Any], studio: Mapping[str, Any] | None = None
) -> tuple[Settings, Outputs]:
    """Flags win over the profile, and that over the studio's settings. A flag of None was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    values = {**(studio or {}), **(read_profile(profile) if profile else {}), **given}
    values = {name: value for name, value in values.items() if name not in PriorSettings.model_fields}
    outputs = {name: values.pop(name) for name in Outputs.model_fields if name in values}
    settings = validate_values(Settings, values, profile, given, Outputs.model_fields)
    return _drop_unused(settings, given), validate_values(Outputs, outputs, profile, given)


def resolve_arguments(arguments: TakeArguments, studio: Mapping[str, Any] | None = None) -> tuple[Settings, Outputs]:
    names = Settings.model_fields | Outputs.model_fields
    return resolve_settings(
        arguments.profile, {name: value for name, value in vars(arguments).items() if name in names}, studio
    )


def resolve_prior_settings(arguments: TakeArguments) -> PriorSettings:
    """--steps wins over the profile. It sets the prior's, and the enhancer's in proportion."""
    values = read_profile(arguments.profile) if arguments.profile else {}
    own = {name: value for name, value in values.items() if name in PriorSettings.model_fields}
    settings = validate_values(PriorSettings, own, arguments.profile)
    if not (steps := resolve_settings(None, {"steps": arguments.steps})[0].steps):
        return settings
    for_enhancer = max(1, steps * settings.enhancer_steps // settings.prior_steps)
    return settings.model_copy(update={"prior_steps": steps, "enhancer_steps": for_enhancer})


def _drop_unused(settings: Settings, flags: Collection[str]) -> Settings:
    """A flag that would do nothing is refused. A profile may serve every mode, so its unused settings are dropped."""
    unused = dict.fromkeys(FOUR_D_ONLY, "--mode 4dgs") if settings.mode is not Mode.FOUR_D else {}
    if settings.strategy is not StrategyName.ADC:
        unused.setdefault("opacity_reset_interval", "--strategy adc")
    for name, needed in unused.items():
        if name in flags:
            raise UserError(f"--{name.replace('_', '-')} is for {needed}: add that, or leave it out.")
    return settings.model_copy(update=dict.fromkeys(unused))
