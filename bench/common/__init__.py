"""Modules shared by the benchmarks in performance/ and the experiments in experiments/."""
