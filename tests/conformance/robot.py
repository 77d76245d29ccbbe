"""A Python worker for test_teleop.py: robot.py SERVER_ADDRESS FLAG

With the flag `--operator` its expert is a remote operator, and otherwise a constant function.
"""

import signal
import sys
import threading

import gymnasium as gym
import numpy as np

import daggerfleet as df


class Robot(gym.Env):
    """Has the road task's spaces. An observation starts with the previous action and the step."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (7,))
    action_space = gym.spaces.Box(np.float32([-0.5, 0]), np.float32([0.5, 6]))
    state = np.zeros(7, np.float32)  # Reused by every step, so the SDK must copy it.

    def reset(self, *, seed=None, options=None):
        self.state[:] = 0
        return self.state, {}

    def step(self, action):
        self.state[:3] = *action, self.state[2] + 1
        return self.state, 1.0, False, self.state[2] == 100, {}

    def render(self):
        return np.full((160, 480, 3), 80, np.uint8)


server_address, flag = sys.argv[1:]
stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stop.set())
expert = df.Operator() if flag == "--operator" else lambda observation: [0, 1]
df.connect(server_address).run("road").rollout(Robot(), expert, stop=stop)
