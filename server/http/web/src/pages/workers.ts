// The list of a run's connected workers.

import { callApi, type Driver } from "../api";
import { createLink, createPlaceholder, createTable, h, patchChildren } from "../dom";
import { formatNumber, MISSING_VALUE } from "../format";
import type { Page } from "../page";
import { createFleetSummary } from "../summaries";

const HEADERS = [
  "Worker",
  "Driver",
  "Version",
  "Versions behind",
  "Steps",
  "Labels",
  "Last message",
];
const DRIVER_LABELS: Record<Driver, string> = {
  novice: "policy",
  expert: "operator",
  waiting: "waiting",
  stopped: "stopped",
};

export function renderWorkers(page: Page): void {
  const list = h("div", {}, createPlaceholder("Loading…"));
  page.setContent(page.runName, list);
  page.startPolling(1000, async () => {
    const fleet = await callApi("GetFleet", page.runRequest);
    const rows = fleet.workers
      .toSorted((a, b) => a.source.localeCompare(b.source) || a.id.localeCompare(b.id))
      .map((worker) => [
        h(
          "div",
          {},
          createLink(page.makeRunUrl({ worker: worker.id }), worker.source || "unnamed"),
          h("div", { className: "failure" }, worker.error),
        ),
        worker.operated ? DRIVER_LABELS[worker.driver] : MISSING_VALUE,
        ...[worker.version || null, worker.lag, worker.steps, worker.labels].map(formatNumber),
        `${worker.silent_seconds.toFixed(1)} s ago`,
      ]);
    const superviseLink = createLink(
      page.makeRunUrl({ worker: "" }),
      "Supervise the fleet: show the robot that most needs an operator",
    );
    const mayDrive = fleet.caller_role !== "read";
    patchChildren(list, [
      h(
        "div",
        {},
        ...(fleet.robots > 0
          ? [createFleetSummary(fleet), h("p", {}, mayDrive ? superviseLink : "")]
          : []),
      ),
      createTable(HEADERS, rows, "No worker is connected."),
    ]);
  });
}
