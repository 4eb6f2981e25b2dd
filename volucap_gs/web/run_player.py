"""A run's `play.html`."""

from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.errors import UserError
from volucap_gs.core.notices import notice
from volucap_gs.runs.folder import RunFolder
from volucap_gs.web.page import MAX_EMBEDDED_BYTES, write_single_page


def publish_player(folder: RunFolder) -> None:
    """It only repeats the `.vgs` and the sound, so a failure does not fail the run. An outdated page is removed."""
    page = folder.player_path
    if folder.manifest().is_users(page):
        notice(f"{page} was not made by volucap-gs, or has been edited, so it is kept.")
        return
    try:
        if folder.vgs_path.stat().st_size > MAX_EMBEDDED_BYTES:
            raise UserError("The take is too large for one page: `export --for web --out FOLDER` streams it.")
        coded, mp3 = VgsSequence(folder.vgs_path), b""
        if coded.sound:
            from volucap_gs.io.media.mp4 import mp3_of  # late, so that a take without sound needs no PyAV

            mp3 = mp3_of(coded.sound.path)
        with folder.publish_result(page) as temp:
            write_single_page(temp, coded.facts.name, folder.vgs_path, mp3)
    except (UserError, OSError) as error:
        folder.require_ticket()
        notice(f"{page.name} is not written. {error}")
        folder.manifest().remove([page], folder.scratch)
