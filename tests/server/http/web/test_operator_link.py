"""`df.train` with an operator as its expert."""

import re
import subprocess
import sys

from playwright.sync_api import expect

TRAINING_SCRIPT = """
import daggerfleet as df
result = df.train("CartPole-v1", df.Operator(), labels=20, controls={"rate": 30})
print(result.labels, result.policy.act([0, 0, 0, 0])[0])
"""


def test_train_prints_a_link_whose_page_produces_labels(spawn, page):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = spawn([sys.executable, "-c", TRAINING_SCRIPT], **pipes)
    matches = (re.search(r"drive: (\S+)", line) for line in process.stderr)
    page.goto(next(filter(None, matches))[1])
    expect(page.get_by_role("img", name="What the worker sees")).to_be_visible()
    page.keyboard.down("ArrowRight")
    page.keyboard.down("Space")
    label_count, action = map(int, process.communicate()[0].split())
    assert label_count >= 20
    assert action == 1
