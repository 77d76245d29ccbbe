"""Helpers shared by the Python tests and the benchmarks.

This file imports nothing: the benchmark baselines import `harness.mujoco_tasks` in timed processes,
some of which do not have the SDK installed.
"""
