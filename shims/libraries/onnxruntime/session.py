"""A session can't be pickled, and its weights may be in other files."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import re
from typing import Any, NamedTuple

import onnxruntime

import shims
from shims import kit

from .options import Options, copy_record, rebuild_options, snapshot, unrepeatable

_Session: Any = onnxruntime.InferenceSession

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
# The protobuf entry by which a tensor names its file, up to the end of the name's length.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_INTERNAL = {  # what creating a session sets from the arguments in its record
    *("_sess", "_sess_options", "_sess_options_initial", "_model_path", "_model_bytes", "_model_meta"),
    *("_providers", "_provider_options", "_fallback_providers", "_profiling_start_time_ns", "_captured_graph_bindings"),
    *("_inputs_meta", "_outputs_meta", "_overridable_initializers"),
    *("_input_meminfos", "_output_meminfos", "_input_epdevices"),
}


class _Record(NamedTuple):
    model: shims.File | bytes
    weights: dict[str, shims.File]
    settings: dict[str, Any]
    calls: tuple[Any, ...]
    providers: dict[str, dict[str, str]]
    disabled_optimizers: list[str]
    read_config_from_model: bool


_records: kit.Records[_Record | shims.ShimsError] = kit.Records()  # by native session


def _weights(model: shims.File | bytes, calls: tuple[Any, ...]) -> dict[str, shims.File]:
    """The files that the model's tensors are in, by the names that it gives them."""
    config = dict(arguments for method, arguments in calls if method == "add_session_config_entry")
    with contextlib.ExitStack() as stack:
        if isinstance(model, bytes):
            data: Any = model
            folder = config.get(_WEIGHTS_FOLDER, "")
        else:
            file = stack.enter_context(open(model.path, "rb"))
            data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            folder = os.path.dirname(model.path)
            if _WEIGHTS_FOLDER in config:
                raise shims.ShimsError(f"it has both a path and {_WEIGHTS_FOLDER}. Load it from bytes, or drop that.")
        if data.find(b"ep_cache_context") >= 0:
            raise shims.ShimsError("its model is compiled for one provider, from files unknown. Load the original.")
        spans = [(match.end(), match[1]) for match in _LOCATION.finditer(data)]
        names = {data[at : at + (size[0] & 127) + (sum(size[1:]) << 7)] for at, size in spans}
    paths = {name: os.path.join(folder, name) for name in sorted(map(os.fsdecode, names))}
    return {name: shims.File(path, live=True) for name, path in paths.items() if os.path.isfile(path)}  # mapped


def _record(session: Any) -> _Record:
    return kit.require(_records.get(getattr(session, "_sess", None)))


@shims.recipe(_Session, unless_getstate=True)
def _reduce(session: Any) -> Any:
    return _session, (type(session), *_record(session)), kit.state(session, _INTERNAL)


def _session(
    cls: type,
    model: shims.File | bytes,
    weights: dict[str, shims.File],
    settings: dict[str, Any],
    calls: tuple[Any, ...],
    providers: dict[str, dict[str, str]],
    disabled_optimizers: list[str],
    read_config_from_model: bool,
) -> Any:
    found, source = _weights(model, calls), model
    if list(found) != list(weights) or not kit.same_content(found.values(), weights.values()):
        if isinstance(model, bytes) or any(os.path.isabs(name) or ".." in name for name in weights):
            raise shims.ShimsError(f"its model finds other weights here, or none. Put {', '.join(weights)} beside it.")
        # They were found apart, as embedded files are. Copies, since onnxruntime refuses links that leave the folder.
        name = os.path.basename(model.path)
        source = shims.File(os.path.join(kit.gather({name: model, **weights}, owner=model), name))
    session = kit.construct(
        cls,
        _Session,
        source if isinstance(source, bytes) else os.fspath(source),
        # The original wrote the optimized model already, and copies would race to write it again.
        rebuild_options(Options, {**settings, "optimized_model_filepath": ""}, calls),
        list(providers.items()),
        disabled_optimizers=disabled_optimizers,
        read_config_from_model=read_config_from_model,
    )
    if (used := _Session.get_providers(session)) != list(providers):
        raise shims.ShimsError(f"it ran on {list(providers)}, but here gets {used}. Call set_providers() first.")
    if source is not model:  # a copy of this copy must not name that folder
        _records.set(session._sess, _record(session)._replace(model=model, weights=weights))
    return session


@shims.identity(_Session)
def _identity(session: Any) -> Any:
    record = _record(session)
    fields = {f"session.{name}": value for name, value in record._asdict().items() if name != "settings"}
    fields.update({f"options.{name}": value for name, value in record.settings.items()})
    fields["session.providers"] = list(record.providers)
    for provider, options in record.providers.items():
        fields.update({f"providers.{provider}.{name}": value for name, value in options.items()})
    return {**kit.attributes(session, _INTERNAL), **fields}


shims.noise(_Session, "every rank of a job must reach one key", "providers.*.device_id")
shims.noise(
    _Session,
    "what is logged or written on the side",
    *("options.logid", "options.log_*_level", "options.profile_file_prefix", "options.optimized_model_filepath"),
)


def install() -> None:
    for name in ("set_ep_dynamic_options", "set_tuning_results"):
        if hasattr(_Session, name):
            kit.around(_Session, name)(functools.partial(_refuse_after, name))
    kit.around(_Session, "_create_inference_session")(_create)


def _refuse_after(name: str, original: Any, session: Any, /, *args: Any, **kwargs: Any) -> Any:
    _records.set(session._sess, unrepeatable(name))
    return original(session, *args, **kwargs)


def _options_by_provider(providers: Any, provider_options: Any) -> dict[str, dict[str, str]]:
    """``providers`` holds names or (name, options). The options may also be given apart, in the same order."""
    if providers and provider_options:
        providers = zip(providers, provider_options)
    by_name: dict[str, dict[str, str]] = {}
    for provider in providers or ():
        name, options = (provider, {}) if isinstance(provider, str) else provider
        by_name.setdefault(name, {str(key): str(value) for key, value in options.items()})
    return by_name


def _create(
    original: Any, session: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None
) -> None:
    """The constructor, set_providers() and the fallback after an error all load the model through this method."""
    options = Options() if session._sess_options is None else session._sess_options
    disabled = None if disabled_optimizers is None else set(disabled_optimizers)
    refusal = None
    try:
        model = kit.require(kit.remember(session._model_path) if session._model_path else session._model_bytes)
        settings, calls = snapshot(options)
        weights = _weights(model, calls)
    except Exception as error:  # a bad model is the library's to report
        refusal = shims.ShimsError(str(error))
    original(session, providers, provider_options, disabled)
    copy_record(options, session._sess_options)  # get_session_options() gives this one, to make more sessions
    asked = _options_by_provider(providers, provider_options)
    used = {name: asked.get(name, {}) for name in session._providers}
    if any(key == "user_compute_stream" or key.startswith("gpu_external_") for v in used.values() for key in v):
        refusal = shims.ShimsError("a provider option is an address in this process. Create it where it is used.")
    _records.set(
        session._sess,
        refusal
        or _Record(model, weights, settings, calls, used, sorted(disabled or ()), session._read_config_from_model),
    )
