import copy
import os
import pickle
import shutil
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, assert_subclass_travels, copied

pytestmark = needs("onnxruntime", "onnx")
active = activated("onnxruntime")
STORED = {
    "session": ("session(save(2, 'w.bin'))", "run(x)"),
    "options": ("options(intra_op_num_threads=1)", "x.intra_op_num_threads"),
}

CPU = "CPUExecutionProvider"


def save(weight=2.0, location=None):
    """A model that multiplies by ``weight``, which is kept in the file ``location`` if there is one."""
    import numpy
    from onnx import TensorProto, helper, numpy_helper

    tensor = numpy_helper.from_array(numpy.full(1, weight, "f"), "w")
    if location:
        Path("new").write_bytes(tensor.raw_data)
        os.replace("new", location)
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Mul", ["x", "w"], ["y"])], "scale", [x], [y], [tensor])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    Path("m.onnx").write_bytes(model.SerializeToString())
    return "m.onnx"


def options(call=(), **settings):
    import onnxruntime

    made = onnxruntime.SessionOptions()
    for name, value in settings.items():
        setattr(made, name, value)
    if call:
        getattr(made, call[0])(*call[1:])
    return made


def session(model=None, *args, **kwargs):
    import onnxruntime

    return onnxruntime.InferenceSession(model or save(), *args, **kwargs)


def run(session):
    import numpy

    settings = session.get_session_options()
    result = session.run(None, {"x": numpy.ones(1, "f")})[0].tolist()
    return result, session.get_inputs()[0].shape, session.get_providers(), settings.graph_optimization_level.name


def unoptimized():
    import onnxruntime

    return session(None, options(graph_optimization_level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL))


def test_without_shims_a_session_does_not_pickle(active, project):
    code = f"import onnxruntime, pickle; pickle.dumps(onnxruntime.InferenceSession({save()!r}))"
    assert "TypeError: cannot pickle" in project.python("-c", code, status=1).stderr


def test_models_and_options_count_and_travel():
    different = [
        lambda: session(save(3)),
        lambda: session(Path(save(4)).read_bytes()),
        unoptimized,
        lambda: session(None, options(("add_free_dimension_override_by_name", "n", 1))),
        lambda: session(None, options(("add_session_config_entry", "session.disable_prepacking", "1"))),
        lambda: session(disabled_optimizers=["ConstantFolding"]),
    ]
    check(session, use=run, different=different)


def test_external_weights_count_and_travel():
    name = "weights " * 20  # long enough for its length to take two bytes
    different = [lambda: session(save(3, "w.bin")), lambda: session(save(2, name)), lambda: session(save(3, name))]
    check(lambda: session(save(2, "w.bin")), use=run, different=different)


def test_replaced_weights_keep_the_fingerprint_and_fail_the_copy(active):
    old = session(save(2, "w.bin"))
    before, data = shims.fingerprint(old), pickle.dumps(old)
    assert shims.fingerprint(session(save(3, "w.bin"))) != before == shims.fingerprint(old)
    with pytest.raises(shims.ShimsError, match=r"w\.bin changed"):
        pickle.loads(data)


def test_a_model_from_bytes_follows_the_weights_in_the_folder_that_it_names(active):
    def load(weight):
        model = Path(save(weight, "w.bin")).read_bytes()
        shutil.move("w.bin", "far/w.bin")
        entry = "session.model_external_initializers_file_folder_path", "far"
        return session(model, options(("add_session_config_entry", *entry)))

    os.mkdir("far")
    before, new = shims.fingerprint(load(2)), load(3)
    assert shims.fingerprint(new) != before and run(copied(new))[0] == [3]


def test_set_providers_counts_with_the_file_that_it_loads_again(active):
    changing = session()
    before = shims.fingerprint(changing)
    changing.set_providers([CPU])
    assert shims.fingerprint(changing) == before
    changing.set_providers([CPU], [{"use_arena": 0}])
    with_option = shims.fingerprint(changing)
    assert shims.fingerprint(copied(changing)) == with_option != before
    save(5)
    changing.set_providers([CPU])
    assert run(copied(changing))[0] == [5] and shims.fingerprint(changing) not in (before, with_option)


def test_later_edits_to_the_options_do_not_reach_a_session(active):
    shared = options(("add_session_config_entry", "mine", "1"))
    first = session(None, shared)
    before = shims.fingerprint(first)
    shared.add_free_dimension_override_by_name("n", 1)
    shared.enable_mem_pattern = False
    assert shims.fingerprint(first) == shims.fingerprint(session(None, first.get_session_options())) == before
    assert copied(first).get_session_options().get_session_config_entry("mine") == "1"
    assert run(session(None, copied(shared)))[1] == [1] != run(copied(first))[1]


@pytest.mark.parametrize(
    "setting",
    [
        {"logid": "mine"},
        {"log_severity_level": 4},
        {"log_verbosity_level": 1},
        {"profile_file_prefix": "mine"},
        {"optimized_model_filepath": "out.onnx"},
    ],
)
def test_logs_and_side_outputs_do_not_count(active, setting):
    plain, other = session(), session(None, options(**setting))
    assert (run(other), shims.fingerprint(other)) == (run(plain), shims.fingerprint(plain))


def test_the_device_index_does_not_count(active):
    first, second = (session(providers=[(CPU, {"device_id": index})]) for index in (0, 1))
    assert (run(first), shims.fingerprint(first)) == (run(second), shims.fingerprint(second))


def test_an_initializer_given_from_memory_works_and_is_refused(active):
    import numpy
    import onnxruntime

    value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.full(1, 7, "f"))
    overridden = session(None, options(("add_initializer", "w", value)))
    assert run(overridden)[0] == [7]
    assert_refused(overridden, "add_initializer")
    assert run(copy.copy(overridden))[0] == [7]


def test_a_subclass_keeps_its_type_and_attributes(active):
    import onnxruntime

    class Tagged(onnxruntime.InferenceSession):
        def __init__(self, tag):
            self.tag = tag
            super().__init__(save())

    assert_subclass_travels(Tagged, run)


def test_a_subclass_that_pickles_itself_still_does(active):
    import cloudpickle
    import onnxruntime

    class Reloading(onnxruntime.InferenceSession):
        def __getstate__(self):
            return "m.onnx"

        def __setstate__(self, path):
            self.__init__(path)

    data = cloudpickle.dumps(Reloading(save()))
    save(3)
    assert run(pickle.loads(data))[0] == [3]


def test_sessions_and_options_made_before_activation_are_refused_with_the_fix(active, project):
    script = f"""
        import json, onnxruntime, pickle
        options, old = onnxruntime.SessionOptions(), onnxruntime.InferenceSession({save()!r})
        import shims.auto
        errors = []
        for session in (old, onnxruntime.InferenceSession("m.onnx", options)):
            try:
                pickle.dumps(session)
            except shims.ShimsError as error:
                errors.append("Move `import shims.auto` above" in str(error))
        print(json.dumps(errors))
    """
    assert project.run(script) == [True, True]


def test_bad_models_are_still_the_librarys_errors(active):
    Path("empty.onnx").touch()
    for path in ("missing.onnx", "empty.onnx"):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            session(path)
