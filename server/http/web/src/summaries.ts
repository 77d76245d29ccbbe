// The lists of key statistics that several pages display.

import { type Fleet, type Run, requireField, type Score } from "./api";
import { createDescriptionList, createTable } from "./dom";
import { formatNumber, formatPhase, formatSuccess } from "./format";

export function createRunSummary(run: Run): HTMLElement {
  const config = requireField(run, "config");
  const status = requireField(run, "status");
  const { thresholds, evaluation } = status;
  return createDescriptionList({
    State: formatPhase(status),
    Method: config.method,
    Labels:
      formatNumber(status.labels) + (config.labels ? ` of ${formatNumber(config.labels)}` : ""),
    Steps: formatNumber(status.steps),
    Versions: formatNumber(status.versions),
    Workers: formatNumber(status.workers),
    ...(evaluation?.success_rate != null && { "Success rate": formatSuccess(evaluation) }),
    ...(evaluation && { "Evaluation return": formatNumber(evaluation.mean_return) }),
    ...(config.method === "hg" && {
      Takeovers: formatNumber(thresholds?.takeovers ?? 0),
      τ: formatNumber(thresholds?.tau),
    }),
    ...(thresholds?.gate != null && { "Gate threshold": formatNumber(thresholds.gate) }),
  });
}

/** Returns no element unless the score's episodes name their tasks. */
export function createTaskTable(score: Score | null | undefined): HTMLElement[] {
  const rows = Object.entries(score?.by_task ?? {})
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([task, part]) => [
      task,
      formatNumber(part.episodes),
      formatSuccess(part),
      formatNumber(part.mean_return),
    ]);
  return rows.length > 0 ? [createTable(["Task", "Episodes", "Success rate", "Return"], rows)] : [];
}

export function createFleetSummary(fleet: Fleet): HTMLElement {
  return createDescriptionList({
    Robots: formatNumber(fleet.robots),
    Operators: formatNumber(fleet.people),
    "Human steps": formatNumber(fleet.human_steps),
    "Return on human effort": formatNumber(fleet.return_on_human_effort),
  });
}
