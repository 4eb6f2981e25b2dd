"""Files that are fetched once into the user's cache, and known by their checksums."""

import hashlib
import shutil
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from platformdirs import user_cache_path

from volucap_gs.core.errors import UserError
from volucap_gs.core.publish import atomic_write

_TIMEOUT_SECONDS = 60


def models_folder() -> Path:
    return user_cache_path("volucap-gs", appauthor=False) / "models"


class Download(NamedTuple):
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def _is_at(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256

    def path(self, folder: Path | None = None) -> Path:
        """With a `folder`, it must be there, and nothing is downloaded."""
        if self._is_at(path := (folder or models_folder()) / self.name):
            return path
        if folder:
            raise UserError(f"{path} is missing or damaged: put a copy of {self.url} there.")
        path.parent.mkdir(parents=True, exist_ok=True)
        advice = "check the connection, or download it elsewhere and give its folder as --models"
        with atomic_write(path, path.parent) as temp, temp.open("wb") as file:
            try:
                with urlopen(self.url, timeout=_TIMEOUT_SECONDS) as response:
                    shutil.copyfileobj(response, file)
            except (OSError, HTTPException) as error:
                raise UserError(f"{self.url} could not be downloaded ({error}): {advice}.") from None
            file.flush()
            if not self._is_at(temp):
                raise UserError(f"{self.url} did not give the expected file: {advice}.")
        return path
