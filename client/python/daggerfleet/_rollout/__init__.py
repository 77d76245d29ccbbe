"""Collection and evaluation: steps environments with a policy, a gate and an expert."""
