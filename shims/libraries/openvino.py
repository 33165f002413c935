"""OpenVINO: none of its objects pickles, and a compiled model forgets what it was compiled from.

A copy compiles the model again. An exported blob would only load on the same hardware, and differs in each run.
"""

from __future__ import annotations

import inspect
import mmap
import os
import re
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import openvino

import shims
from shims import kit

_ov: Any = openvino
kit.expect(openvino, "Core", "Model", "CompiledModel", "InferRequest", "serialize")
_Native: Any = _ov._pyopenvino.Model  # in recent versions, openvino.Model only wraps it

for _name in ("read_model", "compile_model"):
    shims.opens(f"openvino:Core.{_name}", "model", 1)

cores = shims.recorded(_ov.Core)
cores.adds("set_property", prepare=lambda core, given: given.update(_plain(given)), atomic=True)
cores.refuses(
    "a copy would lack its extension or plugin. Make it where it is used.",
    "add_extension",
    "register_plugin",
    "register_plugins",
)
cores.reads("compile_model", "import_model", "query_model", "read_model", "create_context", "get_default_context")
cores.reads("get_available_devices", "get_property", "get_versions", "unload_plugin")


def _plain(config: Any) -> Any:
    """With a string for each constant such as `properties.hint.performance_mode`, which doesn't pickle."""
    if isinstance(config, dict):
        return {_plain(name): _plain(value) for name, value in config.items()}
    if type(config) in (tuple, list):
        return type(config)(map(_plain, config))
    return str.__str__(config)[:] if isinstance(config, str) else config


@shims.recipe(_ov.Type)
def _reduce_type(element: Any) -> Any:
    return _type, (next(name for name in dir(_ov.Type) if _is_type(getattr(_ov.Type, name), element)),)


def _is_type(member: Any, element: Any) -> bool:
    return isinstance(member, _ov.Type) and bool(member == element)


def _type(name: str) -> Any:
    return getattr(_ov.Type, name)


@shims.recipe(_ov._pyopenvino.properties.streams.Num)
def _reduce_streams(streams: Any) -> Any:
    return _streams, (streams.to_integer(),)


def _streams(number: int) -> Any:
    return _ov._pyopenvino.properties.streams.Num(number)


# Models.


def _clone(model: Any) -> Any:
    clone = model.clone()
    return clone if isinstance(clone, _ov.Model) else _ov.Model(clone)


def _serialized(model: Any) -> tuple[bytes, bytes]:
    if getattr(model, "_Model__model", model) is None:
        raise shims.ShimsError("it is closed. Read it again.")
    with tempfile.TemporaryDirectory(prefix="shims-openvino-") as folder:
        graph, weights = Path(folder, "model.xml"), Path(folder, "model.bin")
        _ov.serialize(_clone(model), str(graph), str(weights))  # serializing edits the model
        return graph.read_bytes(), weights.read_bytes()


@shims.recipe(_ov.Model, unless_getstate=True)
@shims.recipe(_Native, unless_getstate=True)
def _reduce_model(model: Any) -> Any:
    if type(model) not in (_ov.Model, _Native):
        raise shims.ShimsError("a copy can't be of its subclass. Hold an openvino.Model instead.")
    return _model, _serialized(model), kit.state(model, ["_Model__model"])


def _model(graph: bytes, weights: bytes) -> Any:
    return _ov.Core().read_model(graph, weights)


@shims.identity(_ov.Model)
@shims.identity(_Native)
def _model_identity(model: Any) -> dict[str, Any]:
    """A node that nobody named is called by its type and a count of all nodes so far. Only their order is kept."""
    graph, weights = _serialized(model)
    kinds = {b"Model", b"Constant", *re.findall(rb'<layer [^>]*? type="(\w+)"', graph)}
    counted = re.compile(rb'(?<=[",])(%b)_?(\d+)(?=[",.])' % b"|".join(sorted(kinds)))
    numbers = sorted({int(number) for kind, number in counted.findall(graph) if kind != b"Model"})
    ranks = {number: rank for rank, number in enumerate(numbers)}
    ranked = counted.sub(
        lambda found: b"%b#%d" % (found[1], 0 if found[1] == b"Model" else ranks[int(found[2])]), graph
    )
    fields = {"model.graph": ranked, "model.weights": weights, "model.numbered": counted.findall(graph)}
    return {**kit.attributes(model, ["_Model__model"]), **fields}


_NAMES = ("any_name", "get_any_name", "names", "get_names", "friendly_name", "get_friendly_name", "get_name")
for _cls in {_ov.Model, _Native}:
    shims.noise(_cls, "how many nodes the process had made", "model.numbered", unless=_NAMES)


# Compiled models.


class _Source(NamedTuple):
    core: list[tuple[str, dict[str, Any]]]  # the calls of `set_property`
    model: Any  # a Model, or its files
    device: str | None
    config: dict[str, Any]
    mapped: dict[str, kit.Stamp]  # the files that a Model's weights may lie in, as they were


_sources: kit.Records[_Source | shims.ShimsError] = kit.Records()
_compiled_models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_read_paths: set[str] = set()


def _files(path: str) -> tuple[shims.File, ...]:
    stem, suffix = os.path.splitext(path)
    if suffix == ".xml":
        return tuple(shims.File(each, live=True) for each in (path, f"{stem}.bin") if os.path.exists(each))
    if suffix in (".onnx", ".tflite"):
        with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.find(b"\x0a\x08location\x12") < 0:  # the entry by which an ONNX tensor names another file
                return (shims.File(path, live=True),)
    raise shims.ShimsError(f"the model in {path} may lie in several files. Compile what read_model() returns for it.")


def _source(core: Any, given: dict[str, Any]) -> _Source:
    model, device = given["model"], given.get("device_name")
    if given.get("weights") is not None or not isinstance(device, (str, type(None))):
        raise shims.ShimsError("it was compiled from buffers or for a context. Compile a Model, for a device's name.")
    if isinstance(model, (str, os.PathLike)):
        model = _files(os.fspath(model))
        mapped = {}
    else:
        model = _clone(model)  # a clone shares the weights, and later edits of the graph don't reach it
        mapped = {path: kit.Stamp.of(os.stat(path)) for path in list(_read_paths) if os.path.exists(path)}
    return _Source(cores.calls(core)[1:], model, device, _plain(given.get("config") or {}), mapped)


def _checked(source: _Source | shims.ShimsError | None) -> tuple[Any, ...]:
    found = kit.require(source)
    for path, then in found.mapped.items():
        now = kit.Stamp.of(os.stat(path)) if os.path.exists(path) else then
        if now.is_same_file(then) and not now.is_unwritten_since(then):  # a removed or replaced file stays mapped
            raise shims.ShimsError(f"{path}, which it may still read, was overwritten. Read and compile it again.")
    return found.core, found.model, found.device, found.config


def _refuse_state(request: Any) -> None:
    if request is not None and request.query_state():
        raise shims.ShimsError("its model keeps a state between inferences. Compile it anew, or where it is used.")


@shims.recipe(_ov.CompiledModel, unless_getstate=True)
def _reduce_compiled(compiled: Any) -> Any:
    _refuse_state(getattr(compiled, "_infer_request", None))
    return _compiled, _checked(_sources.get(compiled)), kit.state(compiled, ["_infer_request", "_weights"])


def _compiled(core: list[tuple[str, dict[str, Any]]], model: Any, device: str | None, config: dict[str, Any]) -> Any:
    compiler = _ov.Core()
    for name, given in core:
        keywords = {key: value for key, value in given.items() if not key.isdigit()}
        getattr(compiler, name)(*(given[key] for key in given if key.isdigit()), **keywords)
    # By both paths, as the files may have been found in different folders.
    read = compiler.read_model(*map(os.fspath, model)) if type(model) is tuple else model
    compiled = compiler.compile_model(read, device, config)
    if type(model) is tuple:
        _sources.set(compiled, _Source(core, model, device, config, {}))
    return compiled


def _precision(compiled: Any) -> Any:
    """The default follows the processor, and changes results."""
    found = kit.attempt(lambda: compiled.get_property("INFERENCE_PRECISION_HINT"))
    return None if isinstance(found, shims.ShimsError) else found


@shims.identity(_ov.CompiledModel, unless_getstate=True)
def _compiled_identity(compiled: Any) -> Any:
    _, source, state = _reduce_compiled(compiled)
    return {**dict(zip(_Source._fields, source)), "precision": _precision(compiled), "<state>": state}


@shims.recipe(_ov._pyopenvino.ConstOutput)
def _reduce_port(port: Any) -> Any:
    """Results are looked up by port, so a copy must belong to the copy of its model."""
    for compiled in list(_compiled_models.values()):
        for side in ("inputs", "outputs"):
            if port in (ports := getattr(compiled, side)):
                return _port, (compiled, side, ports.index(port))
    raise shims.ShimsError("it is no port of a compiled model that is still held. Use its name or its number.")


def _port(compiled: Any, side: str, number: int) -> Any:
    return getattr(compiled, side)[number]


# Requests. One that is given all its inputs for each inference is as good as new.


def _note_inference(request: Any, given: dict[str, Any]) -> Any:
    inputs = given.get("inputs")
    count = len(inputs) if isinstance(inputs, (dict, list, tuple)) else int(inputs is not None)
    if count < len(request.model_inputs):
        raise shims.ShimsError("it holds input tensors from one inference to the next. Give infer() all inputs.")
    return NotImplemented


_HOLDS_TENSORS = "it holds tensors or a callback of yours. Hold the compiled model, and create requests where they run."


def _note_tensor(request: Any, given: dict[str, Any]) -> Any:
    """An input's tensor is handed out to be filled."""
    [which] = given.values()
    if not any(
        which in port.get_names() if isinstance(which, str) else which == port for port in request.model_outputs
    ):
        raise shims.ShimsError(_HOLDS_TENSORS)
    return NotImplemented


def _keep_source(request: Any, kept: dict[str, Any]) -> None:
    """Not the compiled model itself, which may hold this request and would never be freed."""
    compiled = kept.pop("self")
    kept.update(source=_sources.get(compiled), precision=_precision(compiled))


requests = shims.recorded(_ov.InferRequest)
requests.starts("__init__", after=lambda request, kept: kept.clear())
requests.starts("openvino:CompiledModel.create_infer_request", after=_keep_source)
requests.sets("infer", "start_async", prepare=_note_inference)
requests.sets("get_tensor", prepare=_note_tensor, atomic=True)
requests.refuses(
    _HOLDS_TENSORS,
    *("set_callback", "set_tensor", "set_tensors", "set_input_tensor", "set_input_tensors"),
    *("set_output_tensor", "set_output_tensors", "get_input_tensor"),
)
requests.reads("cancel", "get_compiled_model", "get_output_tensor", "get_profiling_info", "query_state")
requests.reads("reset_state", "wait", "wait_for")


@shims.recipe(_ov.InferRequest)
def _reduce_request(request: Any) -> Any:
    _refuse_state(request)
    made = requests.arguments(request)
    if "source" not in made:
        raise shims.ShimsError("it was not made by create_infer_request(). Hold the compiled model instead.")
    return _request, _checked(made["source"]), kit.state(request, ["_inputs_data"])


def _request(*source: Any) -> Any:
    return _compiled(*source).create_infer_request()


@shims.identity(_ov.InferRequest)
def _request_identity(request: Any) -> dict[str, Any]:
    _, source, state = _reduce_request(request)
    return {
        **dict(zip(_Source._fields, source)),
        "precision": requests.arguments(request)["precision"],
        "<state>": state,
    }


def _after(cls: type, name: str, note: Any) -> None:
    """``note`` gets the result, and the arguments by name."""
    names = list(inspect.signature(getattr(cls, name)).parameters)
    kit.after(cls, name, lambda result, *args, **kwargs: note(result, {**dict(zip(names, args)), **kwargs}))


def _note_reading(model: Any, given: dict[str, Any]) -> None:
    for path in (given.get("model"), given.get("weights")):
        if isinstance(path, (str, os.PathLike)):
            path = os.path.abspath(path)
            _read_paths.add(f"{path[:-4]}.bin" if path.endswith(".xml") else path)


def _note_compiling(compiled: Any, given: dict[str, Any]) -> None:
    _sources.set(compiled, kit.attempt(lambda: _source(given["self"], given)))
    _compiled_models[id(compiled)] = compiled


def install() -> None:
    _after(_ov.Core, "read_model", _note_reading)
    _after(_ov.Core, "compile_model", _note_compiling)
    imported = shims.ShimsError("it was imported from a blob, which differs in each run. Compile it from the model.")
    _after(_ov.Core, "import_model", lambda compiled, given: _sources.set(compiled, imported))
    changed = shims.ShimsError("a property was set after compiling. Pass it to compile_model().")
    kit.after(_ov.CompiledModel, "set_property", lambda _, compiled, *args, **kwargs: _sources.set(compiled, changed))
    tensors = _ov.InferRequest.input_tensors

    def input_tensors(self: Any) -> Any:
        found = tensors.__get__(self)
        if found:
            self.get_input_tensor(0)  # whose calls are seen
        return found

    kit.put(_ov.InferRequest, "input_tensors", property(input_tensors, doc=tensors.__doc__))


def sample() -> Any:
    return _ov.Core()
