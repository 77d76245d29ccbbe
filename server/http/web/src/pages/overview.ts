// A run's status and learning curves.

import { type CurvePoint, callApi, type RunStatus, requireField, type Version } from "../api";
import type { LineChart, LineChartSpec, Series } from "../charts";
import { createHint, h, patchChildren } from "../dom";
import type { Page } from "../page";
import { createRunSummary, createTaskTable } from "../summaries";

type OptionalNumber = number | null | undefined;

/** Omits the points that have no y value. */
function createSeries(name: string, points: [number, OptionalNumber][]): Series {
  return { name, points: points.filter((point): point is [number, number] => point[1] != null) };
}

function createEvaluationChart(versions: Version[], status?: RunStatus): LineChartSpec {
  const selection = createSeries(
    "selection episodes",
    versions.map((version) => [version.number, version.selection?.mean_return]),
  );
  const final = createSeries("final evaluation", [
    [status?.best ?? 0, status?.evaluation?.mean_return],
  ]);
  return {
    title: "Evaluation return",
    x: "version",
    y: "return",
    note: "The policy alone, without the expert.",
    emptyText:
      status?.phase === "finished"
        ? "No worker evaluated this run's policy."
        : "No version has been evaluated yet.",
    series: [selection, final]
      .map((series, colorIndex) => ({ ...series, colorIndex }))
      .filter(({ points }) => points.length > 0),
  };
}

function createSuccessCharts(
  points: CurvePoint[],
  versions: Version[],
  status?: RunStatus,
): LineChartSpec[] {
  const finalRate = status?.evaluation?.success_rate;
  const selection = versions.map((version): [number, OptionalNumber] => [
    version.number,
    version.selection?.success_rate,
  ]);
  return [
    {
      title: "Evaluation success",
      x: "version",
      y: "success rate",
      note: "The policy alone, without the expert.",
      series: [
        createSeries("selection episodes", selection),
        createSeries("final evaluation", [[status?.best ?? 0, finalRate]]),
      ],
    },
    {
      title: "Training success",
      x: "steps",
      y: "success rate",
      note: "Episodes with an outcome, whoever was in control.",
      series: [
        createSeries(
          "episodes",
          points.map((point) => [point.steps, point.success_rate]),
        ),
      ],
    },
  ];
}

function createTrainingReturnChart(points: CurvePoint[], status?: RunStatus): LineChartSpec {
  const episodes = createSeries(
    "ended episodes",
    points.map((point) => [point.steps, point.training_return]),
  );
  return {
    title: "Training return",
    x: "steps",
    y: "return",
    note: "Episodes of earlier versions and of the expert. Failures end first, and unfinished episodes are missing, so this does not measure the final policy.",
    emptyText: "No training episode has ended.",
    series: [{ ...episodes, isScatter: true }],
    level: status?.evaluation
      ? { name: "final policy", y: status.evaluation.mean_return }
      : undefined,
  };
}

function createChartSpecs(
  points: CurvePoint[],
  versions: Version[],
  status?: RunStatus,
): LineChartSpec[] {
  const createStepChart = (title: string, y: string, field: keyof CurvePoint): LineChartSpec => ({
    title,
    x: "steps",
    y,
    series: [
      createSeries(
        y,
        points.map((point) => [point.steps, point[field]]),
      ),
    ],
  });
  const createVersionSeries = (name: string, getValue: (version: Version) => OptionalNumber) =>
    createSeries(
      name,
      versions.map((version) => [version.number, getValue(version)]),
    );
  return [
    createEvaluationChart(versions, status),
    {
      ...createStepChart("Training reward", "reward per step", "mean_reward"),
      note: "All training steps, whoever was in control.",
    },
    createTrainingReturnChart(points, status),
    {
      title: "Loss",
      x: "version",
      y: "loss",
      series: [
        createVersionSeries("on its own states", (version) => version.own_loss),
        createVersionSeries("on the dataset", (version) => version.loss),
      ],
    },
    createStepChart("Labels", "labels", "labels"),
    createStepChart("Doubt", "mean doubt", "doubt"),
    createStepChart("Intervention rate", "fraction of steps", "intervention_rate"),
  ];
}

function getStatusHint({ phase, steps, reason }: RunStatus): string {
  // The run's notice has the reason for a failure.
  if (phase === "failed") return "";
  if (reason) return `Collection ended: ${reason}.`;
  return steps === 0 ? "No steps yet. Start a worker for this run, or import data." : "";
}

export function renderOverview(page: Page): void {
  const summary = h("div");
  const charts = createChartSpecs([], []).map((spec) => page.createChart(spec));
  const successCharts = new Map<string, LineChart>();
  const grid = h(
    "div",
    { className: "charts", hidden: true },
    ...charts.map((chart) => chart.element),
  );
  page.setContent(page.runName, summary, grid);
  page.startPolling(1000, async () => {
    const run = await callApi("GetRun", page.runRequest);
    const status = requireField(run, "status");
    patchChildren(summary, [
      createRunSummary(run),
      createHint(getStatusHint(status)),
      ...createTaskTable(status.evaluation),
    ]);
    const { points, versions } = await callApi("GetCurves", page.runRequest);
    if (page.signal.aborted) return;
    grid.hidden = false;
    for (const [i, spec] of createChartSpecs(points, versions, status).entries())
      charts[i]?.updateData(spec);
    // Most tasks report no success, so each of these charts appears with its first point.
    for (const spec of createSuccessCharts(points, versions, status)) {
      const series = spec.series.filter((item) => item.points.length > 0);
      if (series.length === 0) continue;
      const chart = successCharts.get(spec.title) ?? page.createChart(spec);
      if (!chart.element.isConnected) grid.prepend(chart.element);
      successCharts.set(spec.title, chart);
      chart.updateData({ ...spec, series });
    }
  });
}
