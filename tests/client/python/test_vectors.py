"""The cases in tests/vectors/sdk.json, which the C++ SDK must also pass."""

import json
from itertools import islice

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

import daggerfleet as df
from daggerfleet._rollout.gate import ExpertGate, compute_discrepancy
from daggerfleet._rollout.random import Random
from daggerfleet._transport.image_layout import ImageLayout, get_image_layout
from daggerfleet._transport.server_state import GateParameters
from daggerfleet.guard import select_guard_threshold
from daggerfleet.spaces import Field
from daggerfleet.v1 import service_pb2 as pb
from harness.paths import ROOT

VECTORS = json.loads((ROOT / "tests/vectors/sdk.json").read_text())


def parametrize_cases(section):
    return pytest.mark.parametrize("case", VECTORS[section], ids=lambda case: case["name"])


def make_value(field, elements):
    return np.array(elements, field.dtype).reshape(field.shape)


@parametrize_cases("random")
def test_random(case):
    generator = Random(*case["keys"])
    assert [str(generator.next()) for _ in case["next"]] == case["next"]
    draws = Random(*case["keys"]).generate_uniform()
    assert list(islice(draws, len(case["uniform"]))) == case["uniform"]


@parametrize_cases("gate")
def test_gate(case):
    field = Field.from_json(VECTORS["gate_action_field"])
    gate, parameters = ExpertGate(case["seed"]), GateParameters(ParseDict(case["gate"], pb.Gate()))
    decisions = ""
    for doubt, label in zip(case["doubts"], case["labels"], strict=True):
        if is_queried := gate.should_query_expert(parameters, doubt):
            gate.update_control(parameters, field, make_value(field, label), make_value(field, 0))
        decisions += "D" if gate.expert_in_control else "?" if is_queried else "."
    assert decisions == case["expected"]


@parametrize_cases("discrepancy")
def test_discrepancy(case):
    field = Field.from_json(case["field"])
    label, proposal = make_value(field, case["label"]), make_value(field, case["proposal"])
    actual = compute_discrepancy(field, label, proposal, np.array(case["scale"]))
    assert actual == pytest.approx(case["expected"])


@parametrize_cases("image_layout")
def test_image_layout(case):
    expected = case["expected"] and ImageLayout(**case["expected"])
    assert get_image_layout(Field.from_json(case["field"])) == expected


@parametrize_cases("neutral_value")
def test_neutral_value(case):
    field = Field.from_json(case["field"])
    expected = make_value(field, case["expected"])
    np.testing.assert_array_equal(field.make_neutral_value(), expected, strict=True)


@parametrize_cases("guard_threshold")
def test_guard_threshold(case):
    thresholds = df.Thresholds.from_json(case["thresholds"])
    if case["expected"] is None:
        with pytest.raises(df.InvalidInput, match="has no guard threshold"):
            select_guard_threshold(thresholds)
    else:
        assert select_guard_threshold(thresholds) == case["expected"]
