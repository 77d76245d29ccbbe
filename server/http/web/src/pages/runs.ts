// The list of runs.

import { callApi, type Run, type RunStatus, requireField } from "../api";
import { type Child, createLink, createPlaceholder, createTable, h, patchChildren } from "../dom";
import { formatNumber, formatPhase, formatSuccess } from "../format";
import { makeUrl, type Page } from "../page";

const HEADERS = [
  "Run",
  "Method",
  "State",
  "Return",
  "Success",
  "Labels",
  "Steps",
  "Versions",
  "Workers",
];
const EMPTY_TEXT =
  "There are no runs yet. Start one with: daggerfleet runs create examples/road.yaml";

function createStateCell(status: RunStatus): Child {
  const error = status.phase === "failed" ? status.reason : status.worker_error;
  if (!error) return formatPhase(status);
  return h("span", { className: "failure" }, `${formatPhase(status)}: ${error}`);
}

function createRow(run: Run): Child[] {
  const { name, method } = requireField(run, "config");
  const status = requireField(run, "status");
  return [
    createLink(makeUrl({ run: name }), name),
    method,
    createStateCell(status),
    formatNumber(status.evaluation?.mean_return),
    formatSuccess(status.evaluation),
    ...[status.labels, status.steps, status.versions, status.workers].map(formatNumber),
  ];
}

/**
 * Redirects to the live view of the run's first teleoperated worker, or else to its overview. Does
 * nothing before the run's first step, since its workers may not have connected yet.
 */
async function redirectToRun(run: Run): Promise<void> {
  const status = requireField(run, "status");
  if (status.phase === "collecting" && status.steps === 0) return;
  const { name } = requireField(run, "config");
  const { workers } = await callApi("GetFleet", { run: name });
  const robot = workers.find((worker) => worker.operated);
  location.replace(makeUrl(robot ? { run: name, worker: robot.id } : { run: name }));
}

export function renderRuns(page: Page): void {
  const list = h("div", {}, createPlaceholder("Loading…"));
  page.setContent("Runs", list);
  page.startPolling(1000, async () => {
    const { runs } = await callApi("ListRuns", {});
    // A URL without a fragment opens the only run. The header's link, #runs, always shows the list.
    if (runs[0] && runs.length === 1 && location.hash === "") await redirectToRun(runs[0]);
    patchChildren(list, [createTable(HEADERS, runs.map(createRow), EMPTY_TEXT)]);
  });
}
