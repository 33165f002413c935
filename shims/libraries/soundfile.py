"""soundfile has libsndfile open a file, where a step's record wouldn't see it. librosa reads through it."""

import shims

shims.opens("soundfile:SoundFile.__init__", "file", 1)
