// The replay of one stored episode.

import { callApi, type Driver, type Fleet, requireField, type Timeline } from "../api";
import type { LineChartSpec, Series } from "../charts";
import { createDescriptionList, createPlaceholder, h } from "../dom";
import { createEpisodeEditor } from "../episode-editor";
import { makeEpisodeListUrl, readEpisodeFilter } from "../episode-filter";
import { formatEpisodeId, formatNumber, formatTime } from "../format";
import { ObservationView } from "../observation-view";
import { type Page, sleep } from "../page";
import { findTaskRenderer } from "../tasks/registry";
import { WorkerView } from "../worker-view";

const STEP_INTERVAL_MS = 50;
const DRIVER_DESCRIPTIONS: Record<Driver, string> = {
  expert: "the expert was in control",
  novice: "the expert was not in control",
  waiting: "the expert was not in control, and there was no policy",
  stopped: "the robot was in a safety stop",
};

function createTimelineSpec({
  stride,
  doubts,
  expert_in_control,
  failed,
}: Timeline): LineChartSpec {
  const toPoints = (values: (number | boolean)[]): Series["points"] =>
    values.map((value, i) => [i * stride, Number(value)]);
  return {
    title: "Doubt and control",
    x: "step",
    y: "doubt",
    series: [
      { name: "doubt", points: toPoints(doubts) },
      { name: "expert in control", points: toPoints(expert_in_control), isIndicator: true },
      { name: "failing", points: toPoints(failed), isIndicator: true },
    ],
  };
}

function createRetractButton(page: Page, episodeId: string, labelCount: number): HTMLElement {
  const retractEpisode = async () => {
    if (
      !confirm(
        `Remove this episode's ${labelCount} labels and retrain from scratch? This can be undone.`,
      )
    )
      return;
    await callApi("Retract", { run: page.runRequest, retraction: { episodes: [episodeId] } });
    // The replay no longer exists, so it must not stay in the history.
    location.replace(makeEpisodeListUrl(page, readEpisodeFilter(page)));
  };
  return page.createButton("Retract this episode", retractEpisode, { className: "danger" });
}

function startPlayer(
  page: Page,
  episodeId: string,
  timeline: Timeline,
  taskName: string,
  fleet: Fleet,
): void {
  const summary = requireField(timeline, "summary");
  const chartSpec = createTimelineSpec(timeline);
  const chart = page.createChart(chartSpec);
  const workerView = new WorkerView();
  const observationView = new ObservationView(findTaskRenderer(taskName));
  workerView.element.append(observationView.element);
  const slider = h("input", {
    type: "range",
    min: "0",
    max: `${summary.steps - 1}`,
    value: "0",
    ariaLabel: "Step",
  });
  let drawnRow = -1;
  let isPlaying = false;
  const setPlaying = (value: boolean) => {
    isPlaying = value;
    playButton.textContent = playButton.ariaLabel = value ? "Pause" : "Play";
  };
  const playButton = page.createButton(
    "Play",
    async () => {
      if (slider.value === slider.max) slider.value = "0";
      setPlaying(!isPlaying);
    },
    { isRepeatable: true },
  );
  page.setContent(
    `${page.runName}: episode ${formatEpisodeId(summary.episode)}`,
    createDescriptionList({
      Worker: summary.source,
      "Start time": formatTime(summary.time),
      Steps: formatNumber(summary.steps),
      Labels: formatNumber(summary.labels),
      Return: formatNumber(summary.total_reward),
    }),
    createEpisodeEditor(page, episodeId, summary, fleet),
    workerView.element,
    chart.element,
    h(
      "div",
      { className: "row" },
      playButton,
      slider,
      ...(fleet.caller_role === "admin"
        ? [createRetractButton(page, episodeId, summary.labels)]
        : []),
    ),
  );
  page.startPolling(0, async () => {
    const stepTimer = sleep(STEP_INTERVAL_MS);
    if (isPlaying) slider.stepUp();
    if (isPlaying && slider.value === slider.max) setPlaying(false);
    const row = slider.valueAsNumber;
    if (row !== drawnRow) {
      const view = await callApi("GetStep", { run: page.runRequest, episode: episodeId, row });
      if (page.signal.aborted) return;
      await workerView.drawView({ ...view, observation: [] });
      observationView.drawStep(view);
      workerView.setCaption(`Step ${row}: ${DRIVER_DESCRIPTIONS[view.driver]}`, view.driver);
      chart.updateData({ ...chartSpec, mark: { name: "current step", x: row } });
      drawnRow = row;
    }
    await stepTimer;
  });
}

export function renderReplay(page: Page): void {
  const episodeId = page.parameters.get("episode") ?? "";
  const placeholder = createPlaceholder("Loading…");
  page.setContent(page.runName, placeholder);
  let isLoaded = false;
  // Polling retries a load that failed, and then clears its error.
  page.startPolling(1000, async () => {
    if (isLoaded) return;
    const [timeline, run, fleet] = await Promise.all([
      callApi("GetEpisode", { run: page.runRequest, episode: episodeId }),
      callApi("GetRun", page.runRequest),
      callApi("GetFleet", page.runRequest),
    ]).catch((error) => {
      placeholder.textContent = "This episode could not be loaded.";
      throw error;
    });
    isLoaded = true;
    if (!page.signal.aborted)
      startPlayer(page, episodeId, timeline, run.config?.task?.name ?? "", fleet);
  });
}
