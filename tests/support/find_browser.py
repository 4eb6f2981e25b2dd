"""Finds a Chromium-based browser for the tests. Run as a module, it installs one if there is none."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

_ON_PATH = "chromium", "chromium-browser", "google-chrome", "chrome", "microsoft-edge", "msedge"
_WINDOWS_ROOTS = "PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA"
_ON_WINDOWS = "Google/Chrome/Application/chrome.exe", "Microsoft/Edge/Application/msedge.exe"
_ON_MACOS = "Google Chrome", "Microsoft Edge", "Chromium"


def find_browser(playwright):
    roots = filter(None, map(os.environ.get, _WINDOWS_ROOTS))
    places = [
        *filter(None, map(shutil.which, _ON_PATH)),
        *(Path(root, program) for root in roots for program in _ON_WINDOWS),
        *(f"/Applications/{name}.app/Contents/MacOS/{name}" for name in _ON_MACOS),
        playwright.chromium.executable_path,
    ]
    return next((Path(place) for place in places if Path(place).is_file()), None)


def _installers():
    """Each is a list of commands. Debian's package comes first; Ubuntu's is a snap, which containers cannot run."""
    is_root = sys.platform == "linux" and os.geteuid() == 0
    if is_root and platform.freedesktop_os_release()["ID"] == "debian":
        apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        yield [[*apt, "update"], [*apt, "install", "-y", "chromium"]]
    yield [[sys.executable, "-m", "playwright", "install", "--no-shell", *["--with-deps"] * is_root, "chromium"]]


def _has_browser():
    with sync_playwright() as playwright:
        return find_browser(playwright) is not None


def install_if_missing():
    if _has_browser():
        return
    print("Installing Chromium, for the viewer's and the pages' tests.", flush=True)
    for commands in _installers():
        for command in commands:
            subprocess.run(command, stdout=subprocess.DEVNULL, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
        if _has_browser():
            return
    raise SystemExit("Chromium could not be installed: install it, Chrome or Edge, then run this again.")


if __name__ == "__main__":
    install_if_missing()
