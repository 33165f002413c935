import collections
import copy
import functools
import io
import pickle
import warnings

import pytest

import shims
from shims import fingerprint
from shims.testing import check

from ..support import needs

pytestmark = [
    needs("torch"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"),
]
STORED = {
    "awkward": ("awkward()", "run(x)"),
}


@pytest.fixture
def torch():
    import torch

    shims.install("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture(params=["cpu", "cuda"])
def device(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture
def compile_(torch):
    if not hasattr(torch, "compile"):
        pytest.skip("this torch has no compile")
    return functools.partial(torch.compile, backend="eager")


def all_differ(objects):
    return len(set(map(fingerprint, objects))) == len(objects)


def test_without_shims_equal_tensors_pickle_differently(torch):
    a, b = torch.ones(2), torch.ones(2)
    assert pickle.dumps(a) != pickle.dumps(b)
    assert fingerprint(a) == fingerprint(b)


def test_every_dtype_counts_and_so_does_every_byte(torch, device):
    dtypes = {
        dtype
        for dtype in vars(torch).values()
        if isinstance(dtype, torch.dtype) and "qint" not in str(dtype).replace("qu", "q")
    }
    zeros, one = torch.zeros(64, dtype=torch.uint8, device=device), torch.zeros(64, dtype=torch.uint8, device=device)
    one[40] = 1
    assert len(dtypes) >= 13
    assert all_differ([data.view(dtype) for dtype in dtypes for data in (zeros, one)])


def test_every_layout_is_read_by_its_values(torch, device):
    def layouts(value):
        dense = torch.tensor([[0.0, value], [1.0, 0.0]], device=device)
        imaginary = dense * 1j
        found = [dense, dense.to_sparse(), dense.to_sparse_csr(), imaginary, imaginary.conj(), imaginary.conj().imag]
        scales, zeros = torch.tensor([0.5, 0.25]), torch.tensor([0, 0])
        found += [torch.quantize_per_tensor(dense.cpu(), scale, 0, torch.qint8) for scale in (0.5, 0.25)]
        found += [
            torch.quantize_per_channel(dense.cpu(), scales, zeros, 0, torch.qint8),
            dense[0, 1],
            dense.cpu().to_mkldnn(),
        ]
        if hasattr(torch, "jagged"):
            found += [dense.to_sparse_csc(), dense.to_sparse_bsr((1, 1)), dense.to_sparse_bsc((1, 1))]
            found += [
                torch.nested.nested_tensor([dense[0], dense[1, :1]], layout=kind)
                for kind in (torch.jagged, torch.strided)
            ]
        return found

    assert list(map(fingerprint, layouts(2))) == list(map(fingerprint, layouts(2)))
    assert all_differ(layouts(2) + layouts(3))


def test_shape_counts_where_there_is_no_data(torch):
    assert all_differ([torch.empty(0), torch.empty(0, 2), torch.empty(2, device="meta"), torch.empty(3, device="meta")])


def test_a_view_counts_by_what_it_shows_however_large(torch, device):
    big = torch.rand(3, 1500, 1500, device=device)
    for view in (big.transpose(1, 2), big[:, ::2], big[1], big[0, 0].expand(4, -1), big.permute(2, 1, 0)):
        assert fingerprint(view) == fingerprint(view.contiguous().clone())
    before = fingerprint(big.transpose(1, 2))
    big.data[2, 1499, 1498] += 1
    assert fingerprint(big.transpose(1, 2)) != before


def test_the_device_type_counts_and_its_index_does_not(torch, device):
    assert (
        fingerprint(torch.device("cuda:0")) == fingerprint(torch.device("cuda:1")) != fingerprint(torch.device("cpu"))
    )
    assert (fingerprint(torch.ones(1, device=device)) == fingerprint(torch.ones(1))) == (device == "cpu")


def test_subclass_attributes_hooks_and_requires_grad_count(torch):
    class Scaled(torch.Tensor):
        pass

    tagged, hooked = torch.ones(1), torch.ones(1, requires_grad=True)
    tagged.scale = 2
    hooked.register_hook(abs)
    plain = [torch.ones(1), torch.ones(1, requires_grad=True), torch.nn.Parameter(torch.ones(1))]
    assert all_differ([*plain, tagged, hooked, torch.ones(1).as_subclass(Scaled), torch.zeros(1).as_subclass(Scaled)])


def test_torch_still_works_in_a_fork_after_a_view_was_hashed(project):
    script = """
        import os, signal, shims, numpy, torch
        tensor = torch.from_numpy(numpy.ones((2000, 2000), "float32"))
        shims.fingerprint([tensor[:, ::2], tensor.T])
        if not os.fork():
            signal.alarm(60)
            os._exit(int((tensor + 1).sum() != 8e6))
        print(os.wait()[1])
    """
    assert project.run(script, env={"OMP_NUM_THREADS": "2"}) == 0


def test_hashing_leaves_a_tensor_resizable(torch):
    tensor = torch.ones(2)
    fingerprint(tensor)
    assert tensor.resize_(1000).numel() == 1000


def test_gradients_count_only_for_code_that_reads_them(torch, device):
    layer = torch.nn.Linear(2, 2).to(device)

    def read():
        return layer.weight.grad

    before = fingerprint(layer), fingerprint(read)
    layer(torch.ones(2, device=device)).sum().backward()
    assert fingerprint(layer) == before[0]
    assert fingerprint(read) != before[1]


def test_the_order_of_layers_and_hooks_counts_and_hook_ids_do_not(torch):
    nn = torch.nn

    def hooked(*hooks, **options):
        layer = nn.ReLU()
        for hook in hooks:
            layer.register_forward_hook(hook, **options)
        return layer

    layers = [("a", nn.ReLU()), ("b", nn.Tanh())]
    containers = [
        kind(collections.OrderedDict(order))
        for kind in (nn.Sequential, nn.ModuleDict)
        for order in (layers, layers[::-1])
    ]
    assert all_differ([*containers, hooked(), hooked(min), hooked(min, max), hooked(max, min)])
    assert fingerprint(hooked(min, max)) == fingerprint(hooked(min, max))
    if hasattr(nn.ReLU(), "_forward_hooks_with_kwargs"):
        assert all_differ([hooked(min), hooked(min, with_kwargs=True)])


def test_a_hook_on_all_modules_counts_and_a_used_autocast_does_not(torch):
    layer, function = torch.nn.ReLU(), torch.autocast("cpu")(lambda: 1)
    before = fingerprint(layer), fingerprint(function)
    function()
    with torch.nn.modules.module.register_module_forward_hook(double):
        assert fingerprint(layer) != before[0]
    assert (fingerprint(layer), fingerprint(function)) == before


def test_use_does_not_move_modules_that_recompute_or_list_their_weights(torch, device):
    from torch.nn.utils import prune

    nn = torch.nn
    modules = [
        nn.LSTM(2, 2),
        nn.utils.weight_norm(nn.Linear(2, 2)),
        prune.l1_unstructured(nn.Linear(2, 2), "weight", 1),
    ]
    for module in modules:
        before = fingerprint(module.to(device))
        with torch.no_grad():
            module(torch.ones(1, 1, 2, device=device))
            assert fingerprint(module) == before
            next(module.parameters()).add_(1)
        assert fingerprint(module) != before


def test_lazy_quantized_and_traced_modules(torch):
    import torch.fx

    def modules(seed, width):
        torch.manual_seed(seed)
        quantized = torch.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(2, 2)))
        return [torch.nn.LazyLinear(width), quantized, torch.fx.symbolic_trace(torch.nn.Linear(2, 2))]

    assert list(map(fingerprint, modules(0, 1))) == list(map(fingerprint, modules(0, 1)))
    assert all_differ(modules(0, 1) + modules(1, 2))


def double(module, inputs, output):
    return output * 2


def test_compiling_keeps_a_key(torch, compile_):
    layer = torch.nn.Linear(2, 2)
    for obj in (layer, lambda x: layer(x)):
        assert fingerprint(obj) == fingerprint(compile_(obj)) == fingerprint(torch.compile(obj))


def test_what_is_put_around_compiled_code_counts(torch, compile_):
    def scale(x):
        return x * 2

    def wrapped(offset):
        compiled = compile_(scale)
        return functools.wraps(compiled)(lambda x: compiled(x) + offset)

    layer = torch.nn.Linear(2, 2)
    hooked, patched = compile_(layer), compile_(layer)
    hooked.register_forward_hook(double)
    patched.forward = torch.tanh
    backend = compile_(scale, backend=lambda graph, inputs: lambda x: [x])
    assert all_differ([compile_(layer), hooked, patched, compile_(scale), backend, wrapped(1), wrapped(2)])
    used = wrapped(1)
    used(torch.ones(2))
    assert fingerprint(used) == fingerprint(wrapped(1))
    assert copy.deepcopy(patched)(torch.zeros(2)).tolist() == [0, 0]


def awkward(seed=0):
    """All that torch itself fails to pickle, or pickles with a loss."""
    import torch

    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    nn = torch.nn
    made = {
        "scripted": torch.jit.script(nn.Sequential(nn.Linear(2, 2), nn.Tanh())),
        "parametrized": nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2)).eval(),
    }
    if hasattr(torch, "compile"):
        made["compiled"] = torch.compile(nn.Linear(2, 2), backend="eager")
        made["compiled"].register_forward_hook(double)
        made["fp8"] = torch.rand(4).to(torch.float8_e4m3fn)[1:]
    return made


def run(made):
    import torch

    return {name: (obj.float() if name == "fp8" else obj(torch.ones(2))).tolist() for name, obj in made.items()}


def test_without_shims_those_fail_or_lose_their_hooks(project):
    script = f"""
        import json, pickle, sys
        sys.path.insert(0, {__file__.rpartition("tests")[0]!r})
        from tests.libraries.test_torch import awkward, run
        def survives(made):
            try:
                return run(pickle.loads(pickle.dumps(made))) == run(made)
            except Exception:
                return False
        print(json.dumps([name for name, obj in awkward().items() if survives({{name: obj}})]))
    """
    assert project.run(script) == []


def test_with_shims_they_keep_their_behaviour():
    check(awkward, use=run, different=lambda: awkward(1))


def shifted(x):
    return x + 1


def scaled(x, k: int = 2):
    return shifted(x) * k


def test_torchscript_counts_by_its_program_and_constants_and_pickles(torch):
    def script(body):
        return torch.jit.CompilationUnit(
            f"def g(x):\n    return {body}\ndef f(x, k: int = 2):\n    return g(x) * k\n"
        ).f

    def traced(weights):
        return torch.jit.trace(lambda x: x * weights, torch.ones(2))

    def layer(seed):
        torch.manual_seed(seed)
        return torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2))

    def make():
        functions = [script("x + 1"), script("x + 2"), script("x + 1.0000000001"), script("x + 1.0000000002")]
        return [*functions, traced(torch.ones(2)), traced(torch.zeros(2)), layer(0), layer(1)]

    assert list(map(fingerprint, make())) == list(map(fingerprint, make()))
    assert all_differ(make())
    for scripted, more in [(torch.jit.script(scaled), {"k": 3}), *((each, {}) for each in make()[4:])]:
        loaded = pickle.loads(pickle.dumps(scripted))
        assert torch.equal(loaded(torch.ones(2), **more), scripted(torch.ones(2), **more))


def test_ordinary_pickles_and_saved_state_dicts_do_not_name_shims(torch):
    layer = torch.nn.Linear(2, 2)
    state = {**layer.state_dict(), "odd": torch.ones(2).to(getattr(torch, "float8_e4m3fn", torch.bfloat16))}
    file = io.BytesIO()
    torch.save(state, file)
    assert b"shims" not in file.getvalue() + pickle.dumps(layer)
    file.seek(0)
    loaded = torch.load(file, **({"weights_only": True} if hasattr(torch, "compile") else {}))
    assert fingerprint(loaded) == fingerprint(state)


def test_the_precision_and_the_default_device_count(torch):
    layer = torch.nn.ReLU()
    keys = [fingerprint(layer)]
    try:
        torch.backends.cuda.matmul.allow_tf32 = True
        keys.append(fingerprint(layer))
        torch.backends.cudnn.allow_tf32 = False
        keys.append(fingerprint(layer))
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = False, True
    if hasattr(torch, "set_default_device"):
        with torch.device("meta"):
            keys.append(fingerprint(layer))
    assert len(set(keys)) == len(keys) and fingerprint(layer) == keys[0]


def test_the_default_dtype_and_autocast_count(torch):
    layer, row = torch.nn.Linear(2, 2), torch.ones(1, 2)

    def ones():
        return torch.ones(1, 2) @ torch.ones(2, 1)

    def inner():
        import torch

        return torch.ones(1)

    before = [fingerprint(each) for each in (layer, ones, inner, row)]
    with torch.autocast("cpu"):
        assert layer(row).dtype == ones().dtype == torch.bfloat16
        assert fingerprint(layer) != before[0] and fingerprint(ones) != before[1]
    torch.set_default_dtype(torch.float64)
    try:
        assert inner().dtype == torch.float64
        assert fingerprint(inner) != before[2] and fingerprint(row) == before[3]
    finally:
        torch.set_default_dtype(torch.float32)
    assert [fingerprint(each) for each in (layer, ones, inner, row)] == before


def test_two_exports_of_a_module_have_one_key(torch):
    if not hasattr(torch, "export"):
        pytest.skip("this torch has no export")
    layers = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    a, b, c = (torch.export.export(layers[i], (torch.ones(1, 2),)).module() for i in (0, 0, 1))
    assert fingerprint(a) == fingerprint(b) != fingerprint(c)


def test_tied_weights_differ_from_equal_ones(torch):
    tied = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    tied[1].weight = tied[0].weight
    apart = copy.deepcopy(tied)
    assert fingerprint(apart) == fingerprint(pickle.loads(pickle.dumps(tied))) == fingerprint(tied)
    apart[1].weight = torch.nn.Parameter(apart[0].weight.detach().clone())
    for model in (tied, apart):
        model(torch.ones(2)).sum().backward()
    assert not torch.equal(tied[0].weight.grad, apart[0].weight.grad)
    assert fingerprint(apart) != fingerprint(tied)
