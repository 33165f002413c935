import gc
import weakref
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("openvino")
active = activated("openvino")
STORED = {
    "request": ("compiled().create_infer_request()", "use(x)"),
    "port": ("with_port()", "use(x)"),
    "core": ("core()", "x.get_property('CPU', 'INFERENCE_PRECISION_HINT')"),
}


def model(weight=1.0, is_stateful=False):
    import numpy
    import openvino
    from openvino import opset13 as ops

    x = ops.parameter([2], numpy.float32)
    if not is_stateful:
        return openvino.Model([ops.add(x, numpy.full(2, weight, "float32"))], [x])
    total = ops.add(x, ops.read_value(ops.constant(numpy.zeros(2, "float32")), "total", numpy.float32, [2]))
    return openvino.Model([ops.result(total)], [ops.assign(total, "total")], [x])


def saved(weight):
    import openvino

    openvino.save_model(model(weight), "m.xml")
    return "m.xml"


def core():
    import openvino
    from openvino.properties import hint, streams

    made = openvino.Core()
    made.set_property("CPU", {hint.inference_precision: openvino.Type.f32, streams.num: streams.Num(1)})
    return made


def compiled(source=None, **config):
    return core().compile_model(source or model(), "CPU", config)


def with_port():
    made = compiled()
    return made.output(0), made


def use(obj):
    import numpy

    row = numpy.ones(2, "float32")
    if isinstance(obj, tuple):
        return obj[1](row)[obj[0]].tolist()
    if hasattr(obj, "compile_model"):
        return obj.compile_model(model(), "CPU")(row)[0].tolist()
    return (obj.infer if hasattr(obj, "infer") else obj if callable(obj) else compiled(obj))(row)[0].tolist()


def test_without_shims_a_core_does_not_pickle(project):
    assert "TypeError" in project.python("-c", "import openvino as o, pickle; pickle.dumps(o.Core())", status=1).stderr


def test_models_count_by_their_graph_weights_and_properties_and_travel():
    others = [model, lambda: model(2), core, with_port, lambda: compiled(model(2)), lambda: compiled(PERF_COUNT="YES")]
    check(compiled, use=use, different=[*others, lambda: compiled().create_infer_request()])


def test_a_model_in_files_counts_by_both(active):
    import openvino

    path = saved(1)
    first = compiled(path)
    key, weights = shims.fingerprint(first), Path("m.bin").read_bytes()
    assert use(copied(first)) == [2, 2] and shims.fingerprint(copied(first)) == key
    from_read = compiled(openvino.Core().read_model(path))
    with open("m.bin", "r+b") as file:
        file.write(bytes(len(weights)))
    assert shims.fingerprint(compiled(path)) != key
    with pytest.raises(shims.ShimsError, match="changed"):
        shims.fingerprint(first)
    assert_refused(from_read, "overwritten")


def test_a_later_edit_counts_for_the_model_but_not_for_what_was_compiled(active):
    source = model()
    made = compiled(source)
    keys = shims.fingerprint(source), shims.fingerprint(made)
    source.input(0).get_tensor().set_names({"pixels"})
    assert shims.fingerprint(source) != keys[0] and shims.fingerprint(made) == keys[1]


def test_state_that_a_copy_would_lack_is_refused(active):
    import numpy
    import openvino

    summing = compiled(model(is_stateful=True))
    assert use(copied(summing)) == use(summing)
    assert_refused(summing, "keeps a state")
    request = compiled().create_infer_request()
    request.set_input_tensor(openvino.Tensor(numpy.ones(2, "float32")))
    assert_refused(request, "holds tensors")
    request = compiled().create_infer_request()
    use(request)
    request.get_tensor(request.model_outputs[0])
    assert use(copied(request)) == [2, 2]
    request.input_tensors[0].data[:] = 1
    assert_refused(request, "holds tensors")
    assert_refused(core().import_model(compiled().export_model(), "CPU"), "blob")


def test_a_used_model_is_still_freed(active):
    made = compiled()
    use(made)
    reference = weakref.ref(made)
    del made
    gc.collect()
    assert reference() is None
