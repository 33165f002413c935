"""`shims.ignore` and SHIMS_IGNORE: the named value stops counting, and all else still counts."""

import dataclasses
import functools
import mmap
import pickle

import pytest

import shims
from shims import ShimsError, fingerprint

from ..support import needs


def make(verbose=False, size=1, run="a"):
    @shims.ignore("verbose", "run")
    def encode(row, verbose=verbose, size=size):
        return row, run

    return encode


def test_a_default_and_a_closure_variable_are_left_out_and_the_rest_counts():
    assert fingerprint(make()) == fingerprint(make(verbose=True, run="b")) != fingerprint(make(size=2))


def test_an_argument_is_left_out_of_a_partial_by_keyword_or_position():
    def key(*args, **kwargs):
        return fingerprint(functools.partial(make(), *args, **kwargs))

    assert key() == key(verbose=True) != key(size=2)
    assert key(0, False) == key(0, True) != key(1, True)


def test_a_global_is_left_out_even_if_it_cannot_be_read():
    def key(value):
        namespace = {"shims": shims, "LOG": value}
        exec("@shims.ignore('LOG')\ndef f(): LOG.execute('')", namespace)
        return fingerprint(namespace["f"])

    assert key(mmap.mmap(-1, 1)) == key(None)


@shims.ignore("run_name")
class Encoder:
    def __init__(self, size, run_name):
        self.size, self.run_name = size, run_name

    @shims.ignore("verbose")
    def encode(self, row, verbose=False):
        return row, self.size, self.run_name


class Derived(Encoder):
    pass


@shims.ignore("note")
@dataclasses.dataclass
class Settings:
    size: int
    note: str = ""


@pytest.mark.parametrize("make", [Encoder, Derived, Settings, lambda *args: Encoder(*args).encode])
def test_a_field_of_self_is_left_out(make):
    assert fingerprint(make(1, "a")) == fingerprint(make(1, "b")) != fingerprint(make(2, "a"))


def test_an_ignored_field_is_still_pickled():
    assert pickle.loads(pickle.dumps(Encoder(1, "a"))).run_name == "a"


def test_it_reaches_through_methods_and_other_decorators():
    method = Encoder(1, "a").encode
    assert fingerprint(functools.partial(method, verbose=True)) == fingerprint(functools.partial(method))

    def cached(default):
        return shims.ignore("verbose")(functools.lru_cache(None)(lambda verbose=default: 1))

    assert fingerprint(cached(True)) == fingerprint(cached(False))


@pytest.mark.parametrize(
    ("names", "target", "message"),
    [
        (["verbos"], lambda verbose: 1, "'verbos'.*no such argument.*Choose from: verbose"),
        (["sise"], Settings, "'sise': Settings has no such field.*size"),
        (["arg.size"], lambda args: 1, "'arg.size'.*Choose from: args"),
        (["args."], lambda args: 1, "no such argument"),
        (["size"], Settings(1), "can't mark a Settings"),
        ([["verbose"]], lambda verbose: 1, "takes names"),
        ([], lambda: 1, "takes names"),
    ],
)
def test_a_name_that_does_not_exist_is_an_error(names, target, message):
    with pytest.raises(ShimsError, match=message):
        shims.ignore(*names)(target)


# Each makes `args`, whose field `n` counts and whose field `out` is to be ignored.
HOLDERS = {
    "a namespace": "import argparse; args = argparse.Namespace(n=N, out=OUT)",
    "a dict": "args = {'n': N, 'out': OUT}",
    "a long dict": "args = {'n': N, 'out': OUT, **dict.fromkeys(range(99))}",
    "an ordered dict": "import collections; args = collections.OrderedDict(n=N, out=OUT)",
    "pydantic": "import pydantic; args = pydantic.create_model('C', n=(int, 0), out=(str, ''))(n=N, out=OUT)",
    "omegaconf": "import omegaconf; args = omegaconf.OmegaConf.create({'n': N, 'out': OUT})",
}
# Each makes a function `f` that uses `args` whole, so that narrowing wouldn't leave `out` out.
USERS = {
    "a global": "f = ignore('args.out')(lambda: str(args))",
    "read by a helper": "def g(): return str(args)\nf = ignore('args.out')(lambda: [g(), args])",
    "nested": "top = {'a': args}\nf = ignore('top.a.out')(lambda: str(top))",
    "a default": "f = ignore('x.out')(lambda x=args: str(x))",
    "a partial": "import functools\nf = functools.partial(ignore('x.out')(lambda x: str(x)), x=args)",
    "self": "class C:\n    @ignore('self.a.out')\n    def m(self): return vars(self)\nc = C(); c.a = args; f = c.m",
}


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("holder", [name if " " in name else pytest.param(name, marks=needs(name)) for name in HOLDERS])
def test_a_field_or_key_is_named_by_its_path(holder, user):
    def key(n, out):
        namespace = {"__name__": "__main__", "ignore": shims.ignore, "N": n, "OUT": out}
        exec(f"{HOLDERS[holder]}\n{USERS[user]}", namespace)
        return fingerprint(namespace["f"])

    assert key(1, "a") == key(1, "b") != key(2, "a")


def test_a_field_that_does_not_exist_is_warned_of():
    options = {"output_dir": "a"}
    with pytest.warns(shims.ShimsWarning, match="'options.outdir', but options has no such field"):
        fingerprint(shims.ignore("options.outdir")(lambda: str(options)))


SCRIPT = """
    import argparse, shims, sys
    args, NAME = argparse.Namespace(n=1, output_dir=sys.argv[1]), sys.argv[1]
    print(shims.fingerprint(lambda: print(args, NAME)))
"""


@pytest.mark.parametrize(
    ("command", "variable"),
    [
        ("run --ignore args.output_dir,NAME", ""),
        ("why --ignore=args.output_dir --ignore NAME", ""),
        ("run --ignore NAME", "args.output_dir"),
        ("run", " args.output_dir, NAME\r"),
    ],
)
def test_an_unedited_script_takes_names_from_the_command_line_or_the_switch(project, command, variable):
    project.write("job.py", SCRIPT)

    def keys(command, variable):
        run = ("-m", "shims", *command.split(), "job.py")
        return {project.report(*run, value, env={"SHIMS_IGNORE": variable}) for value in "ab"}

    assert len(keys(command, variable)) == 1
    assert len(keys("run", "")) == 2


@pytest.mark.parametrize(
    ("names", "message"), [(["cfg['a']", "job.py"], "with a dot before a key"), ([], "needs a name")]
)
def test_a_bad_name_on_the_command_line_exits_with_2(project, names, message):
    assert message in project.python("-m", "shims", "run", "--ignore", *names, status=2).stderr
