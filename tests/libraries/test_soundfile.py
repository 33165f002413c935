# ruff: noqa: SIM115  # these tests are of files that stay open
import io
import os
from pathlib import Path

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, assert_subclass_travels, copied

pytestmark = needs("soundfile")
active = activated("soundfile")
STORED = {"sound": ("sound(position=1)", "rest(x)")}


def write(level=0.5, name="a.wav"):
    import soundfile

    soundfile.write(name, [0.0, level, 0.25, 0.125], 8000, "PCM_16")
    return name


def sound(level=0.5, name="a.wav", position=0, through=str, **options):
    import soundfile

    made = soundfile.SoundFile(through(write(level, name)), **options)
    made.read(position)
    return made


def rest(sound):
    start, samples = sound.tell(), sound.read().tolist()
    sound.seek(start)
    return sound.samplerate, samples


def test_without_shims_a_sound_file_does_not_pickle(project):
    write(name=project.root / "a.wav")
    code = "import soundfile, pickle; pickle.dumps(soundfile.SoundFile('a.wav'))"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_a_sound_file_counts_by_its_content_position_and_options_and_travels():
    others = [
        lambda: sound(0.75),
        lambda: sound(position=2),
        lambda: sound(name="a.flac", position=1, through=Path),
        lambda: sound(name="a.raw", samplerate=8000, channels=1, subtype="PCM_16"),
        lambda: sound(name="a.raw", samplerate=4000, channels=1, subtype="PCM_16"),
        lambda: sound(0.1, position=1, through=lambda name: io.BytesIO(Path(name).read_bytes())),
        lambda: sound(0.2, position=1, through=lambda name: open(name, "rb")),
    ]
    check(sound, use=rest, different=others)


def test_the_file_is_found_after_leaving_its_folder(active):
    opened = sound()
    key = shims.fingerprint(opened)
    os.chdir("..")
    assert (copied(opened).name, rest(copied(opened)), shims.fingerprint(opened)) == ("a.wav", rest(opened), key)


def test_what_a_copy_could_not_match_is_refused(active):
    import soundfile

    opened = sound()
    write(0.75)
    assert_refused(opened, "changed or was removed")
    opened.close()
    assert_refused(opened, "closed")
    with sound(mode="r+") as written:
        assert_refused(written, "open for writing")
    stream = io.BytesIO(b"junk" + Path("a.wav").read_bytes())
    stream.seek(4)
    assert_refused(soundfile.SoundFile(stream), "partway")


def test_a_subclass_keeps_its_type_and_attributes(active):
    import soundfile

    class Tagged(soundfile.SoundFile):
        def __init__(self, tag):
            super().__init__(write())
            self.tag = tag

    assert_subclass_travels(Tagged, rest)
