// Changes an episode's outcome, task and tags.

import {
  type Controls,
  callApi,
  type EpisodeAttributes,
  type EpisodeSummary,
  type Fleet,
  requireField,
} from "./api";
import { type Child, createDescriptionList, h } from "./dom";
import { MISSING_VALUE } from "./format";
import { createKeyLabels } from "./key-labels";
import type { Page } from "./page";

export const describeOutcomeKeys = ({ success_key, failure_key }: Controls): Child[] => [
  ...(success_key ? [...createKeyLabels([success_key]), "marks the episode as a success. "] : []),
  ...(failure_key ? [...createKeyLabels([failure_key]), "marks it as no success."] : []),
];

/** Calls `markOutcome` when the run's success or failure key is pressed, if the token may edit. */
export function listenForOutcomeKeys(
  page: Page,
  getFleet: () => Fleet | undefined,
  markOutcome: (success: boolean) => Promise<void>,
): void {
  const handleKey = (event: KeyboardEvent) => {
    const fleet = getFleet();
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === "text";
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!fleet || fleet.caller_role === "read" || isTyping || isShortcut || event.repeat) return;
    const { success_key, failure_key } = requireField(fleet, "controls");
    if (!event.code || ![success_key, failure_key].includes(event.code)) return;
    event.preventDefault();
    page.runUserAction(() => markOutcome(event.code === success_key));
  };
  addEventListener("keydown", handleKey, { signal: page.signal });
}

/** Each field is saved when it changes. With a read token, the values are only displayed. */
export function createEpisodeEditor(
  page: Page,
  episodeId: string,
  summary: EpisodeSummary,
  fleet: Fleet,
): HTMLElement {
  const outcome = h(
    "select",
    { ariaLabel: "Outcome" },
    new Option("No outcome", ""),
    new Option("Success", "true"),
    new Option("No success", "false"),
  );
  outcome.value = `${summary.success ?? ""}`;
  const task = h("input", { type: "text", value: summary.task });
  const tags = h("input", {
    type: "text",
    value: summary.tags.join(", "),
    placeholder: "Separated by commas",
  });
  if (fleet.caller_role === "read") {
    return createDescriptionList({
      Outcome: outcome.selectedOptions[0]?.text ?? "",
      Task: task.value || MISSING_VALUE,
      Tags: tags.value || MISSING_VALUE,
    });
  }

  const message = h("span", { className: "hint", ariaLive: "polite" });
  async function saveChange(change: EpisodeAttributes, clear_success = false): Promise<void> {
    message.textContent = "";
    const attributes = { episode: episodeId, ...change };
    await callApi("UpdateEpisode", { run: page.runRequest, attributes, clear_success });
    message.textContent = "Saved.";
  }
  async function markOutcome(success: boolean): Promise<void> {
    await saveChange({ success });
    outcome.value = `${success}`;
  }
  outcome.onchange = () =>
    page.runUserAction(() =>
      outcome.value ? markOutcome(outcome.value === "true") : saveChange({}, true),
    );
  task.onchange = () => page.runUserAction(() => saveChange({ task: task.value.trim() }));
  tags.onchange = () => {
    const names = new Set(tags.value.split(",").map((name) => name.trim()));
    page.runUserAction(() => saveChange({ tags: { names: [...names].filter(Boolean) } }));
  };
  listenForOutcomeKeys(page, () => fleet, markOutcome);
  return h(
    "div",
    { className: "row" },
    outcome,
    h("label", {}, "Task ", task),
    h("label", {}, "Tags ", tags),
    h("span", { className: "hint" }, ...describeOutcomeKeys(requireField(fleet, "controls"))),
    message,
  );
}
