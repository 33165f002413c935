import wave

import shims

from ..handles import activated, assert_refused, copied
from . import needs
from .servers import assert_all_differ

pytestmark = needs("av")
active = activated("av")
STORED = {"resampler": ("resampler('s16', 'stereo', 16000, 100)", "[len(each) for each in resample(x)]")}


def resampler(*args, **options):
    import av

    return av.AudioResampler(*args, **options)


def sound():
    import av
    import numpy

    frame = av.AudioFrame.from_ndarray(numpy.arange(400, dtype="i2")[None], format="s16", layout="mono")
    frame.sample_rate = 8000
    return frame


def resample(resampler):
    frames = resampler.resample(sound()) + resampler.resample(None)
    return [frame.to_ndarray().tobytes() for frame in frames if frame]


def write(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2 * samples))


def test_a_resampler_counts_by_its_options_and_travels(active):
    each = [resampler(), resampler("flt"), resampler(layout="5.1"), resampler(rate=4000), resampler(frame_size=90)]
    each.append(resampler(rate=4000, options={"filter_size": 4}))
    assert_all_differ(*each)
    copies = list(map(copied, each))
    assert list(map(shims.fingerprint, copies)) == list(map(shims.fingerprint, each))
    assert list(map(resample, copies)) == list(map(resample, each))
    for used in each:
        assert_refused(used, "given frames")


def test_formats_and_a_reformatter_travel(active):
    import av

    reformatter = av.video.reformatter.VideoReformatter()
    before = shims.fingerprint(reformatter)
    reformatter.reformat(av.VideoFrame(8, 8, "rgb24"), 4, 4)
    assert shims.fingerprint(reformatter) == before
    assert copied(reformatter).reformat(av.VideoFrame(8, 8, "rgb24"), format="gray").width == 8
    pixels = copied(av.VideoFormat("yuv420p", 6, 4))
    assert (pixels.name, pixels.width, pixels.height) == ("yuv420p", 6, 4)
    assert copied(av.AudioLayout("FL+LFE")).channels == av.AudioLayout("FL+LFE").channels


def test_containers_and_frames_are_refused(active):
    import av

    write("a.wav", 10)
    with av.open("a.wav") as container:
        assert_refused(container, "call av.open where it is used")
        assert_refused(next(container.decode()), "to_ndarray")


def test_a_cached_call_follows_the_file_that_it_opens(project):
    write(project.root / "a.wav", 10)
    write(project.root / "b.wav", 20)
    script = """
        import shims.auto, av, joblib, os

        @joblib.Memory("cache", verbose=0).cache
        def length(name):
            with av.open(name + ".wav") as container:
                return sum(frame.samples for frame in container.decode(audio=0))

        first = length("a")
        os.replace("b.wav", "a.wav")
        print([first, length("a")])
    """
    assert project.run(script) == [10, 20]
