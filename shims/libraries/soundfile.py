"""soundfile has libsndfile open a file, where a step's record wouldn't see it. librosa reads through it."""

from .._openers import opens


def install() -> None:
    opens("soundfile:SoundFile.__init__", "file", 1)
