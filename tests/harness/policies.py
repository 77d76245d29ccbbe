"""ONNX models for runs with an external learner."""

import onnx.parser


def make_constant_model(action: float) -> bytes:
    """Returns a model for `Dock` that always outputs `action`."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        constant (float[N, 2] observation) => (float[N, 1] action)
        <float[2, 1] weight = {{0, 0}}, float[1] bias = {{{action}}}>
        {{ action = Gemm(observation, weight, bias) }}""")
    return model.SerializeToString()
