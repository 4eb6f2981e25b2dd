"""`take --crop`: the part of the stage that is kept."""


def crop_text(text: str) -> str:
    return text
