import contextlib
import copy
import importlib
import operator
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, copied, opened_by

pytestmark = needs("cv2", "onnx")
active = activated("cv2")
STORED = {
    "clahe": ("clahe()", "use(x)[0]"),
    "point": ("point()", "use(x)"),
    "detector": ("orb(most=7)", "x.getMaxFeatures(), x.getEdgeThreshold()"),
    "net": ("net()", "use(x)"),
}


def image():
    import numpy

    return numpy.random.RandomState(0).randint(0, 255, (16, 16), "uint8").repeat(4, 0).repeat(4, 1)


def clahe(limit=2.0):
    import cv2

    made = cv2.createCLAHE(tileGridSize=(2, 2))
    made.setClipLimit(limit)
    return made


def point():
    import cv2

    return cv2.KeyPoint(1.5, 2, 3, octave=4)


def orb(most=9):
    import cv2

    made = cv2.ORB_create(edgeThreshold=5)
    made.setMaxFeatures(most)
    return made


def blobs(area=25):
    import cv2

    settings = cv2.SimpleBlobDetector_Params()
    settings.minArea = area
    made = cv2.SimpleBlobDetector_create(settings)
    settings.minArea = 1
    return made


def matcher(norm="NORM_L2", rows=8):
    import cv2

    made = cv2.BFMatcher(getattr(cv2, norm))
    made.add([image()[-rows:]])
    return made


def model(weight=1.0, inputs="x", **options):
    import numpy
    import onnx
    from onnx import helper, numpy_helper

    x, y, z = (helper.make_tensor_value_info(name, 1, [1, 2]) for name in "xyz")
    weights = [numpy_helper.from_array(numpy.full((1, 2), weight, "float32"), "y")] * ("y" not in inputs)
    graph = helper.make_graph([helper.make_node("Add", "xy", "z")], "g", [x, y][: len(inputs)], [z], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), "m.onnx", **options)
    return "m.onnx"


def net(weight=1.0, from_buffer=False):
    import cv2
    import numpy

    path = model(weight)
    return cv2.dnn.readNet("onnx", numpy.fromfile(path, "uint8")) if from_buffer else cv2.dnn.readNetFromONNX(path)


def row(value):
    import numpy

    return numpy.full((1, 2), value, "float32")


def use(obj):
    if hasattr(obj, "apply"):
        return obj.apply(image()).tolist()
    if hasattr(obj, "forward"):
        obj.setInput(row(1))
        return obj.forward().tolist()
    if hasattr(obj, "match"):
        rows = image()[:4] if obj.getTrainDescriptors() else image()[:4].astype("float32")
        return [
            (m.trainIdx, m.distance)
            for m in (obj.match(rows) if obj.getTrainDescriptors() else obj.match(rows, rows[:1]))
        ]
    return [each.pt for each in obj.detect(image())] if hasattr(obj, "detect") else (obj.pt, obj.octave)


def test_without_shims_nothing_pickles(project):
    done = project.python("-c", "import cv2, pickle; pickle.dumps(cv2.createCLAHE())", status=1)
    assert "TypeError" in done.stderr


def test_objects_count_by_their_settings_and_files_and_travel():
    def made(name, *args):
        return lambda: operator.attrgetter(name)(importlib.import_module("cv2"))(*args)

    detectors = [orb, lambda: orb(3), blobs, lambda: blobs(9), made("SIFT.create"), made("SIFT_create", 5)]
    detectors += map(made, ["MSER_create", "GFTTDetector_create", "FastFeatureDetector_create"])
    matchers = [matcher, lambda: matcher("NORM_L1"), lambda: matcher(rows=9), made("BFMatcher_create")]
    matchers += [made("FlannBasedMatcher", {"algorithm": 0}, {}), made("DescriptorMatcher_create", "BruteForce")]
    nets = [net, lambda: net(2), lambda: net(3, from_buffer=True)]
    check(clahe, use=use, different=[lambda: clahe(9), point, *detectors, *matchers, *nets])


def test_a_detector_keeps_the_settings_that_it_was_given(active):
    assert copied(blobs(9)).getParams().minArea == 9
    assert copy.deepcopy(orb(4)).getMaxFeatures() == 4


def test_a_network_keeps_the_content_that_it_read(active):
    first = net()
    key, data = shims.fingerprint(first), pickle.dumps(first)
    assert shims.fingerprint(net(2)) != key == shims.fingerprint(first)
    with pytest.raises(shims.ShimsError, match=r"m\.onnx changed"):
        pickle.loads(data)


def test_inputs_travel_and_count_if_a_later_pass_may_use_them(active):
    import cv2

    keys, path = set(), model(inputs="xy")
    for value in (1, 2):
        both = cv2.dnn.readNet(path)
        both.setInput(row(value), "y")
        both.setInput(row(5), "x")
        assert both.forward().tolist() == copied(both).forward().tolist() == [[5 + value] * 2]
        one = cv2.dnn.readNet(path)
        one.setInput(row(value), "x")
        keys |= {shims.fingerprint(both), shims.fingerprint(one)}
    assert len(keys) == 4


def test_what_cannot_be_made_again_is_refused(active):
    import cv2

    flann, edited = cv2.FlannBasedMatcher(), net()
    flann.add([image().astype("float32")])
    assert_refused(flann, "random trees")
    with contextlib.suppress(cv2.error):
        edited.getLayer(0)
    assert_refused(edited, "getLayer")
    assert_refused(cv2.dnn.Net(), "not read from a model")


def test_a_cascade_counts_by_its_file(active):
    import cv2

    if not hasattr(cv2, "CascadeClassifier"):
        pytest.skip("OpenCV 5 has none")
    keys, later = set(), cv2.CascadeClassifier()
    for name in ("eye", "smile"):
        Path("c.xml").write_bytes(Path(cv2.data.haarcascades, f"haarcascade_{name}.xml").read_bytes())
        later.load("c.xml")
        for cascade in (cv2.CascadeClassifier("c.xml"), later):
            keys.add(shims.fingerprint(cascade))
            assert copied(cascade).getOriginalWindowSize() == cascade.getOriginalWindowSize()
    assert len(keys) == 4
    people = cv2.HOGDescriptor()
    people.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    assert copied(people).svmDetector.tolist() == people.svmDetector.tolist()


def test_a_step_is_told_of_videos_and_storages(active):
    import cv2

    def work():
        writer = cv2.VideoWriter("a.avi", cv2.VideoWriter_fourcc(*"MJPG"), 1, (64, 64), False)
        writer.write(image())
        writer.release()
        assert cv2.VideoCapture("a.avi").read()[1].shape[:2] == (64, 64)
        cv2.FileStorage("a.yml", cv2.FILE_STORAGE_WRITE).release()
        cv2.FileStorage().open("a.yml", cv2.FILE_STORAGE_READ)

    assert opened_by(work) == [("a.avi", True), ("a.avi", False), ("a.yml", True), ("a.yml", False)]
