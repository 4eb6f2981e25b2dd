"""Compiles gsplat's CUDA module. Run as a script: FOLDER ARCHITECTURE...

It needs a process of its own: torch imports what it builds, and Windows cannot move a file that is loaded.
"""

import re
import sys
from pathlib import Path

MODULE_NAME = "gsplat_cuda"


def compiler_flags(is_windows: bool) -> tuple[list[str], list[str]]:
    """For the C++ compiler and for nvcc. gsplat's own builder gives gcc's flags to MSVC, which stops at them."""
    if not is_windows:
        return ["-O3", "-Wno-attributes"], ["-O3", "-use_fast_math"]
    # CUDA 13's headers need the conforming preprocessor, and all of windows.h would define `small` as a macro.
    conforming, lean = "/Zc:preprocessor", "-DWIN32_LEAN_AND_MEAN"
    nvcc = ["-O3", "-use_fast_math", "-allow-unsupported-compiler", "-Xcompiler", conforming, lean]
    return ["/O2", conforming, lean], nvcc


def for_msvc(source: Path, folder: Path) -> Path:
    """The source, or a fixed copy in `folder` if it instantiates a template with `const` on a tensor that has none.

    That is the same signature in C++, but MSVC gives it another symbol, and the link fails.
    """
    definition, macro, instances = source.read_text(encoding="utf-8").partition("#define __INS__")
    fixed = re.sub(r"const (at::Tensor \w+)", lambda it: it[0 if it[0] in definition else 1], instances)
    if fixed == instances:
        return source
    (folder / source.name).write_text(definition + macro + fixed, encoding="utf-8")
    return folder / source.name


def compile_module(folder: Path, architectures: list[str]) -> None:
    import gsplat
    from torch.utils.cpp_extension import load

    root, is_windows = Path(gsplat.__file__).parent / "cuda", sys.platform == "win32"
    sources = [source for pattern in ("csrc/*.cu", "csrc/*.cpp", "ext.cpp") for source in sorted(root.glob(pattern))]
    host_flags, nvcc_flags = compiler_flags(is_windows)
    load(
        MODULE_NAME,
        [str(for_msvc(source, folder) if is_windows else source) for source in sources],
        extra_cflags=host_flags,
        # Named here, they override TORCH_CUDA_ARCH_LIST, which some environments set to every card there is.
        extra_cuda_cflags=[*nvcc_flags, *(f"-gencode=arch=compute_{each},code=sm_{each}" for each in architectures)],
        extra_include_paths=[str(root / each) for each in ("include", "csrc", "csrc/third_party/glm")],
        build_directory=str(folder),
        verbose=True,
    )


if __name__ == "__main__":
    compile_module(Path(sys.argv[1]), sys.argv[2:])
