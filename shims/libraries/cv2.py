"""OpenCV: none of its objects pickles, most forget how they were made, and it opens files in C++."""

from __future__ import annotations

import copy
import mmap
import os
from typing import Any

import cv2

import shims
from shims import kit

_cv: Any = cv2
_READ_NET = [f"readNet{kind}" for kind in ("", "FromCaffe", "FromDarknet", "FromONNX", "FromTensorflow", "FromTFLite")]
_READ_NET = [name for name in (*_READ_NET, "readNetFromTorch") if hasattr(getattr(cv2, "dnn", None), name)]

for _name in ("imread", "imreadmulti", "imreadanimation", "imreadWithMetadata", "imcount"):
    shims.opens(f"cv2:{_name}", "filename")
for _name in ("imwrite", "imwritemulti", "imwriteanimation", "imwriteWithMetadata"):
    shims.opens(f"cv2:{_name}", "filename", writes=True)
shims.opens("cv2:readOpticalFlow", "path")
shims.opens("cv2:writeOpticalFlow", "path", writes=True)


def _storage_writes(storage: Any, filename: Any = None, flags: int = 0, *args: Any, **kwargs: Any) -> bool:
    return type(flags) is int and flags & (_cv.FILE_STORAGE_WRITE | _cv.FILE_STORAGE_MEMORY) == _cv.FILE_STORAGE_WRITE


def _opens(name: str, *methods: str, writes: Any = False) -> None:
    if hasattr(cv2, name):  # each version and build has its own choice
        for method in methods:
            shims.opens(f"cv2:{name}.{method}", "filename", 1, writes=writes)


_opens("CascadeClassifier", "__init__", "load")
_opens("HOGDescriptor", "load")
_opens("VideoCapture", "__init__", "open")
_opens("VideoWriter", "__init__", "open", writes=True)
_opens("FileStorage", "__init__", "open", writes=_storage_writes)


def _names(cls: type) -> list[str]:
    return [name for name in dir(cls) if name[0] != "_"]


def _properties(cls: type) -> list[str]:
    """Those of its settings that have both a getter and a setter."""
    return [name[3:] for name in _names(cls) if name.startswith("set") and hasattr(cls, f"get{name[3:]}")]


# Objects whose state can be read.


@shims.recipe(_cv.CLAHE)
def _reduce_clahe(clahe: Any) -> Any:
    if type(clahe) is not _cv.CLAHE:
        return NotImplemented
    return _clahe, ({name: getattr(clahe, f"get{name}")() for name in _properties(_cv.CLAHE)},)


def _clahe(settings: dict[str, Any]) -> Any:
    clahe = _cv.createCLAHE()
    for name, value in settings.items():
        if value or hasattr(clahe, f"set{name}"):  # a setting that is off may be newer than this OpenCV
            getattr(clahe, f"set{name}")(value)
    return clahe


_STRUCTS = ("KeyPoint", "DMatch", "SimpleBlobDetector_Params")  # by name: pickle can't find the class of the last


def _reduce_struct(struct: Any) -> Any:
    kind = next(name for name in _STRUCTS if isinstance(struct, getattr(cv2, name)))
    base = getattr(cv2, kind)
    fields = {name: value for name in _names(base) if not callable(value := getattr(struct, name))}
    return _struct, (kind, None if type(struct) is base else type(struct), fields), kit.state(struct)


def _struct(kind: str, subclass: type | None, fields: dict[str, Any]) -> Any:
    struct = kit.construct(subclass or getattr(cv2, kind), getattr(cv2, kind))
    for name, value in fields.items():
        setattr(struct, name, value)
    return struct


for _name in _STRUCTS:
    shims.recipe(getattr(cv2, _name), unless_getstate=True)(_reduce_struct)


# Objects that are made again by their calls.


def _note_arguments(obj: Any, given: dict[str, Any]) -> None:
    """Overloads take a path, a buffer or a framework's name in one place, so the value has to tell."""
    for name, value in given.items():
        if isinstance(value, _cv.SimpleBlobDetector_Params):
            given[name] = copy.copy(value)
        elif isinstance(value, (str, os.PathLike)) and type(value) is not shims.File and os.path.isfile(value):
            given[name] = shims.File(value)


def _note_model(obj: Any, given: dict[str, Any]) -> None:
    _note_arguments(obj, given)
    files = [value for value in given.values() if type(value) is shims.File]
    for file in files:
        with open(file.path, "rb") as stream:  # which also tells a step's record of it
            if not os.fstat(stream.fileno()).st_size:
                continue
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
                # The protobuf entry by which an ONNX tensor names another file.
                if data.find(b"\x0a\x08location\x12") >= 0:
                    raise shims.ShimsError(f"{file.path} has its weights in other files. Save it as one file.")
    if len(files) == 1 and files[0].path.endswith((".xml", ".bin")):
        raise shims.ShimsError("OpenCV found the second file of its model by itself. Pass both paths.")


def _declare(name: str, *reads: str, prepare: Any = _note_arguments) -> Any:
    cls = getattr(cv2, name, None)
    if cls is None:  # each version and build has its own choice
        return None
    objects = shims.recorded(cls, stand_in=False)
    if hasattr(cls, "create"):
        objects.starts(f"cv2:{name}.create", f"cv2:{name}_create", prepare=prepare)
    objects.sets(*(f"set{each}" for each in _properties(cls)), prepare=_note_arguments)
    objects.reads(*(f"get{each}" for each in _properties(cls)), "empty", "getDefaultName", "save", "write", *reads)
    objects.refuses("read() took its settings from a storage. Pass them as arguments, or a model by its path.", "read")
    return objects


_DETECTS = ("detect", "compute", "detectAndCompute", "defaultNorm", "descriptorSize", "descriptorType", "clear")
for _name in ("AKAZE", "AgastFeatureDetector", "BRISK", "FastFeatureDetector", "GFTTDetector", "KAZE", "ORB", "SIFT"):
    _declare(_name, *_DETECTS)
_declare("MSER", *_DETECTS, "detectRegions")
_declare("SimpleBlobDetector", *_DETECTS, "getBlobContours")
_declare("FaceDetectorYN", "detect", prepare=_note_model)
_declare("FaceRecognizerSF", "alignCrop", "feature", "match", prepare=_note_model)


class _Shared(list):  # type: ignore[type-arg]
    """The log copies each array of a plain list, but holds those of any other."""


def _share_descriptors(matcher: Any, given: dict[str, Any]) -> None:
    """A matcher shares those of the caller's arrays that it needn't convert, and sees later edits of them.

    An empty matcher shows which those are. To ask this one would take longer with each call.
    """
    for name, added in given.items():
        empty = _cv.BFMatcher()
        _cv.DescriptorMatcher.add(empty, added)
        if len(empty.getTrainDescriptors()) != len(added):
            raise shims.ShimsError("it doesn't show the descriptors that it was given. Add them as numpy arrays.")
        given[name] = _Shared(empty.getTrainDescriptors())


def _as_lists(matcher: Any, kept: dict[str, Any]) -> None:
    kept.update({name: list(added) for name, added in kept.items()})


for _name in ("DescriptorMatcher", "BFMatcher", "FlannBasedMatcher"):
    _matchers = _declare(
        _name, "match", "knnMatch", "radiusMatch", "clone", "getTrainDescriptors", "isMaskSupported", "train"
    )
    _matchers.starts("clear")
    _matchers.adds("setImagePairInfo")
    if _name == "BFMatcher":
        _matchers.adds("add", prepare=_share_descriptors, after=_as_lists)
    else:
        _matchers.refuses(
            "FLANN builds random trees of what is added. Pass both sets of descriptors to match().", "add"
        )

_SCANS = ("detectMultiScale", "detectMultiScale2", "detectMultiScale3")
if _cascades := _declare("CascadeClassifier", *_SCANS, "getFeatureType", "getOriginalWindowSize", "isOldFormatCascade"):
    _cascades.starts("__init__(filename)", "load(filename)", files="filename")

_HOG = (
    "checkDetectorSize",
    "compute",
    "computeGradient",
    "detect",
    "detectMultiScale",
    "getDescriptorSize",
    "getWinSigma",
)
if _hogs := _declare("HOGDescriptor", *_HOG):
    _hogs.starts("__init__", prepare=_note_arguments)
    _hogs.adds("load", prepare=_note_arguments)
    _hogs.sets("setSVMDetector")
    _hogs.reads(*(name for name in _names(_hogs.cls) if not callable(getattr(_hogs.cls, name))))  # all are read-only


# Networks. Each input has its own last value, which `sets` can't say, so those are kept with the factory's call.


def _note_input(net: Any, given: dict[str, Any]) -> Any:
    if nets.knows(net):
        state = nets.arguments(net)["<inputs>"]
        state.values[given.get("name", "")] = {**given, "blob": given["blob"].copy()}
        state.is_left_over = False
    return NotImplemented


def _note_forward(net: Any, given: dict[str, Any]) -> Any:
    if nets.knows(net):
        nets.arguments(net)["<inputs>"].is_left_over = True
    return NotImplemented


class _Inputs:
    def __init__(self) -> None:
        self.values: dict[str, dict[str, Any]] = {}
        self.is_left_over = False  # whether a pass has used them


def _reduce_net(net: Any) -> Any:
    (factory, arguments), *calls = nets.calls(net)
    inputs = arguments.pop("<inputs>")
    if ":" not in factory:
        raise shims.ShimsError("it was not read from a model. Make it with cv2.dnn.readNet.")
    return _net, ([(factory.partition(":")[2], arguments), *calls], list(inputs.values.values()), inputs.is_left_over)


def _net(calls: list[tuple[str, dict[str, Any]]], inputs: list[dict[str, Any]], is_left_over: bool) -> Any:
    """In a call's arguments, those that were given by position are under their numbers."""
    net = None
    for name, given in calls:
        keywords = {key: value for key, value in given.items() if not key.isdigit()}
        result = getattr(net or _cv.dnn, name)(*(given[key] for key in given if key.isdigit()), **keywords)
        net = net or result
    for given in inputs:
        net.setInput(**given)  # type: ignore[union-attr]
    if is_left_over:
        _note_forward(net, {})
    return net


def _net_identity(net: Any) -> dict[str, Any]:
    calls, inputs, is_left_over = _reduce_net(net)[1]
    # Of several inputs, one may have been set once for all passes.
    is_spent = is_left_over and len(inputs) == 1
    return {"net.calls": calls, "net.inputs": [] if is_spent else inputs, "net.last_input": inputs if is_spent else []}


if _READ_NET:
    nets = shims.recorded(_cv.dnn_Net, stand_in=False)
    nets.starts("__init__", after=lambda net, kept: kept.update({"<inputs>": _Inputs()}))
    nets.starts(
        *(f"cv2.dnn:{name}" for name in _READ_NET),
        prepare=_note_model,
        after=lambda net, kept: kept.update({"<inputs>": _Inputs()}),
    )
    nets.sets("setInput(blob, name, scalefactor, mean)", prepare=_note_input)
    nets.sets("forward", "forwardAndRetrieve", "forwardAsync", prepare=_note_forward, atomic=True)
    nets.sets("setPreferableBackend", "setPreferableTarget", "enableFusion", "enableWinograd", "enableTF32")
    nets.sets("setProfilingMode", "setTracingMode", "finalizeNet")
    nets.adds("setParam", "setInputShape", "setInputsNames", "registerOutput", "connect", "addLayer", "addLayerToPrev")
    nets.adds("setHalideScheduler", prepare=_note_arguments)
    nets.refuses("getLayer() handed out a layer, whose weights can be edited. Use getParam and setParam.", "getLayer")
    nets.refuses(
        "its cache of keys and values can't be read. Make the network where it is used.",
        *("enableKVCache", "disableKVCache", "reserveKVCache", "resetKVCache"),
    )
    nets.reads("dump", "dumpToFile", "dumpToPbtxt", "empty", "getFLOPS", "getInputDetails", "getLayerId", "quantize")
    nets.reads("getLayerNames", "getLayerShapes", "getLayersShapes", "getLayerTypes", "getLayersCount", "getParam")
    nets.reads("getMemoryConsumption", "getModelFormat", "getOutputDetails", "getPerfProfile", "printPerfProfile")
    nets.reads("getProfilingMode", "getTracingMode", "getUnconnectedOutLayers", "getUnconnectedOutLayersNames")
    shims.recipe(nets.cls)(_reduce_net)
    shims.identity(nets.cls)(_net_identity)
    shims.noise(nets.cls, "the next setInput() replaces it", "net.last_input", unless=())


def sample() -> Any:
    return _cv.createCLAHE(3.0, (2, 2))
