"""The in-memory part of the outbox."""

import sys

from daggerfleet._transport.outbox import Outbox
from daggerfleet.spaces import Spaces
from daggerfleet.v1 import data_pb2
from harness.envs import Dock


def test_worker_can_append_between_any_two_instructions_of_build_batch():
    spaces = Spaces.from_gymnasium(Dock.observation_space, Dock.action_space)
    outbox = Outbox(spaces, spends_credits=False)
    result = data_pb2.EpisodeResult(steps=1)
    appended = [result]
    outbox.records.append(result)

    def append_before_each_instruction(frame, _event, _argument):
        if frame.f_code is not Outbox.build_batch.__code__ or len(appended) > 200:
            return None
        frame.f_trace_opcodes = True
        appended.append(result)
        outbox.records.append(result)
        return append_before_each_instruction

    sys.settrace(append_before_each_instruction)
    try:
        consumed_count = outbox.build_batch()
    finally:
        sys.settrace(None)
    assert consumed_count > 1
    assert consumed_count + len(outbox.records) == len(appended)
