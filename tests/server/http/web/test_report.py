"""The HTML report that `daggerfleet compare` writes."""

import json
import shutil
import statistics

import pytest
from playwright.sync_api import expect

import daggerfleet as df
from harness.browser import list_overflowing_elements
from harness.cli import make_set_flags, run_cli
from harness.envs import Dock, brake
from harness.paths import EXAMPLES_DIRECTORY

CHART_TITLES = [
    "Return against labels",
    "Return against time",
    "Regret",
    "Collisions",
    "Departures",
    "Steering",
    "Doubt over the road: hg-0",
]
HAS_MANY_COLORS = """canvas => new Set(new Uint32Array(
    canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer
)).size > 10"""
# The axes and the grid are gray, and the legend is in the top sixth.
HAS_SERIES_IN_PLOT_AREA = """canvas => canvas.getContext('2d')
    .getImageData(0, canvas.height / 6, canvas.width, canvas.height).data
    .some((red, i, all) => i % 4 === 0 && all[i + 3] > 200 && Math.abs(red - all[i + 2]) > 100)"""


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    settings = "labels=600", "evaluation.episodes=5", "evaluation.version_episodes=2"
    flags = ["--seeds=2", "--methods=dagger,hg", *make_set_flags(*settings)]
    output_directory = tmp_path_factory.mktemp("comparison")
    return run_cli("compare", EXAMPLES_DIRECTORY / "road.yaml", "--out", output_directory, *flags)


@pytest.fixture
def report_page(comparison, page, tmp_path):
    page.goto(f"file://{shutil.copy(comparison['report'], tmp_path)}")
    return page


def read_charts(page):
    return json.loads(page.locator("#data").text_content())["charts"]


def test_report_is_self_contained_and_draws_every_chart(report_page):
    page = report_page
    for title in CHART_TITLES:
        canvas = page.locator(f"figure:has(figcaption:text-is('{title}')) canvas")
        expect(canvas).to_be_visible()
        page.wait_for_function(HAS_MANY_COLORS, arg=canvas.element_handle())
    for canvas in page.locator(".plot canvas").element_handles():
        page.wait_for_function(HAS_SERIES_IN_PLOT_AREA, arg=canvas)
    expect(page.get_by_role("columnheader", name="hg")).to_be_visible()
    assert "NaN" not in page.inner_text("main")


def test_bands_of_two_seeds_stay_within_the_seeds(report_page):
    learning_curves = [
        series
        for chart in read_charts(report_page)
        for series in chart.get("series", [])
        if "seedCurves" in series
    ]
    assert len(learning_curves[0]["seedCurves"]) == 2
    for series in learning_curves:
        values = [y for curve in series["seedCurves"] for _, y in curve]
        for _, mean, low, high in series["points"]:
            assert min(values) <= low <= mean <= high <= max(values)
        assert len({x for x, *_ in series["points"]}) == len(series["points"])


def test_table_has_seeds_units_and_bounded_intervals(comparison, report_page):
    for figures in comparison["methods"].values():
        assert 0 <= figures["failure_rate"]["low"] <= figures["failure_rate"]["high"] <= 1
        assert figures["collisions"]["low"] >= 0
        # A total over the episodes would be 5 times as large.
        for collisions, metres, rate in zip(
            *(figures[name]["values"] for name in ("collisions", "metres", "collisions_per_km")),
            strict=True,
        ):
            assert 1000 * collisions / metres == pytest.approx(rate)
    return_row = report_page.get_by_role("row").filter(has_text="reward per episode").first
    seeds_text = return_row.get_by_text("by seed:").first.inner_text().removeprefix("by seed:")
    expected_returns = comparison["methods"]["dagger"]["return"]["values"]
    assert list(map(float, seeds_text.split(";"))) == pytest.approx(expected_returns, rel=0.01)
    text = report_page.inner_text("main")
    for expected_text in ("Seeds: 0, 1", "total per run", "labels: 600", "Regret is the mean loss"):
        assert expected_text in text
    assert "mean per episode" not in text, "a figure of a built-in task has no unit"


def test_expert_return_is_in_the_table_and_the_charts(comparison, report_page):
    expert_returns = comparison["methods"]["dagger"]["expert_return"]["values"]
    # The road is 300 m long, and the expert does not collide.
    assert expert_returns == pytest.approx([300, 300], abs=1)
    expect(report_page.get_by_role("cell", name="expert return")).to_be_visible()
    assert read_charts(report_page)[0]["level"]["y"] == statistics.mean(expert_returns)


def test_report_fits_a_narrow_screen(report_page):
    report_page.set_viewport_size({"width": 400, "height": 800})
    assert list_overflowing_elements(report_page) == []


def test_report_of_a_users_environment_takes_the_expert_return_from_cloning(page, tmp_path):
    evaluation = {"episodes": 2, "version_episodes": 1}
    result = df.compare(
        Dock, brake, labels=120, seeds=1, methods=["bc"], out=tmp_path, evaluation=evaluation
    )
    assert -60 < result["methods"]["bc"]["expert_return"]["mean"] < 0
    page.goto(f"file://{result['report']}")
    expect(page.get_by_text("training episodes of bc")).to_be_visible()
    for canvas in page.locator(".plot canvas").element_handles():
        page.wait_for_function(HAS_SERIES_IN_PLOT_AREA, arg=canvas)
