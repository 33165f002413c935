"""The contract on a tiny model of each of many architectures, all in two processes."""

import json
from pathlib import Path

import pytest

from ..support import Project, needs

# peft marks the current libraries, which have all of these architectures.
pytestmark = needs("transformers", "torch", "peft")

SCRIPT = """
    import copy, json, os, pickle, sys, shims.auto, torch
    from tests.libraries import architectures

    found = {}
    for name in architectures.ALL:
        auto, built = architectures.build(name)
        folder = f"{sys.argv[1]}/{name}"
        built.save_pretrained(folder)
        model = auto.from_pretrained(folder)
        seen = found[name] = {"fresh": shims.fingerprint(model), "result": architectures.use(name, model)}
        seen["used"] = shims.fingerprint(model)
        if sys.argv[1] == "first":
            with open(f"{name}.pickle", "wb") as file:
                pickle.dump(model, file)
            model.save_pretrained(folder + " again")
            seen["saved"] = shims.fingerprint(model)
            model.config.return_dict = False
            seen["config"] = shims.fingerprint(model)
        else:
            with open(f"{name}.pickle", "rb") as file:
                loaded = pickle.load(file)
            seen["copy"], seen["copy's result"] = shims.fingerprint(loaded), architectures.use(name, loaded)
            list(model.parameters())[-1].data.view(-1)[-1] += 1e-3
            seen["weight"] = shims.fingerprint(model)
    print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project, env = Project(tmp_path_factory.mktemp("sweep")), {"PYTHONPATH": str(Path(__file__).parents[2])}
    first, second = (project.run(SCRIPT, step, env=env) for step in ("first", "second"))
    assert len(first) >= 40
    return [(name, first[name], second[name]) for name in first]


def test_one_fingerprint_in_two_processes_and_folders(runs):
    assert [name for name, a, b in runs if a["fresh"] != b["fresh"]] == []


def test_and_after_forward_backward_generate_and_saving(runs):
    assert [name for name, a, _ in runs if not a["fresh"] == a["used"] == a["saved"]] == []


def test_another_after_a_weight_or_config_change(runs):
    assert [name for name, a, b in runs if len({a["fresh"], a["config"], b["weight"]}) != 3] == []


def test_a_round_trip_keeps_fingerprint_and_behaviour(runs):
    same = [json.dumps([b["copy"], b["copy's result"]]) == json.dumps([a["fresh"], a["result"]]) for _, a, b in runs]
    assert [name for (name, _, _), is_same in zip(runs, same) if not is_same] == []
