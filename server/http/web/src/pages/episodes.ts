// The paginated list of a run's episodes, and the list of its retractions.

import { callApi, type EpisodeSummary, type Retraction } from "../api";
import { type Child, createLink, createPlaceholder, createTable, h, patchChildren } from "../dom";
import {
  type EpisodeFilter,
  makeEpisodeListUrl,
  makeReplayUrl,
  readEpisodeFilter,
  toRequestFilter,
} from "../episode-filter";
import { formatEpisodeId, formatNumber, formatOutcome, formatSuccess, formatTime } from "../format";
import type { Page } from "../page";
import { createTaskTable } from "../summaries";

/** The page size of ListEpisodes. */
const PAGE_SIZE = 25;
const EPISODE_HEADERS = [
  "Episode",
  "Worker",
  "Start time",
  "Steps",
  "Labels",
  "Return",
  "Peak doubt",
  "Outcome",
  "Task",
  "Tags",
];
const RETRACTION_HEADERS = ["Retraction", "Selects", "Created", "Steps", "Labels", "Actions"];

function createEpisodeRow(page: Page, summary: EpisodeSummary, filter: EpisodeFilter): Child[] {
  return [
    createLink(makeReplayUrl(page, summary.episode, filter), formatEpisodeId(summary.episode)),
    summary.source,
    formatTime(summary.time),
    ...[summary.steps, summary.labels, summary.total_reward, summary.peak_doubt].map(formatNumber),
    formatOutcome(summary),
    summary.task,
    summary.tags.join(", "),
  ];
}

function describeSelection({ episodes, worker, since, until }: Retraction): string {
  const episodeNoun = episodes.length === 1 ? "episode" : "episodes";
  const conditions = [
    episodes.length > 0 && `${episodeNoun} ${episodes.map(formatEpisodeId).join(", ")}`,
    worker && `worker ${worker}`,
    since != null && `since ${formatTime(since)}`,
    until != null && `until ${formatTime(until)}`,
  ];
  return conditions.filter(Boolean).join("; ");
}

export function renderEpisodes(page: Page): void {
  let filter = readEpisodeFilter(page);
  const episodeList = h("div", {}, createPlaceholder("Loading…"));
  const retractionList = h("div");
  const rangeLabel = h("span", { className: "hint" });
  const taskList = h("div");
  let isAdmin = false;
  const onchange = () => page.runUserAction(() => setOffset(0));
  const failedCheckbox = h("input", { type: "checkbox", checked: filter.onlyFailed, onchange });
  const successSelect = h(
    "select",
    { onchange, ariaLabel: "Outcome" },
    new Option("Any outcome", ""),
    new Option("Success", "true"),
    new Option("No success", "false"),
  );
  successSelect.value = filter.success;
  const createTextFilter = (name: string, value: string) =>
    h("input", { type: "search", size: 12, value, onchange, ariaLabel: name, placeholder: name });
  const taskInput = createTextFilter("Task", filter.task);
  const tagInput = createTextFilter("Tag", filter.tag);
  const newerButton = page.createButton("Newer", () => setOffset(filter.offset - PAGE_SIZE), {
    ariaLabel: "Newer episodes",
    isRepeatable: true,
  });
  const olderButton = page.createButton("Older", () => setOffset(filter.offset + PAGE_SIZE), {
    ariaLabel: "Older episodes",
    isRepeatable: true,
  });

  async function setOffset(offset: number): Promise<void> {
    filter = {
      offset: Math.max(offset, 0),
      onlyFailed: failedCheckbox.checked,
      success: successSelect.value,
      task: taskInput.value.trim(),
      tag: tagInput.value.trim(),
    };
    history.replaceState(null, "", makeEpisodeListUrl(page, filter));
    await refreshLists();
  }

  function createRetractionRow(retraction: Retraction): Child[] {
    const { id, time, steps, labels } = retraction;
    const undoRetraction = async () => {
      await callApi("Retract", { run: page.runRequest, undo: id });
      await refreshLists();
    };
    const undoButton = page.createButton("Undo", undoRetraction, {
      ariaLabel: `Undo retraction ${id}`,
    });
    return [
      `${id}`,
      describeSelection(retraction),
      formatTime(time),
      formatNumber(steps),
      formatNumber(labels),
      retraction.purged ? "purged" : isAdmin ? undoButton : "",
    ];
  }

  async function refreshLists(): Promise<void> {
    const requestedFilter = filter;
    const { offset, onlyFailed, success, task, tag } = requestedFilter;
    const [{ episodes, total, score }, { retractions }, role] = await Promise.all([
      callApi("ListEpisodes", { run: page.runRequest, offset, filter: toRequestFilter(filter) }),
      callApi("GetRun", page.runRequest),
      page.getRole(),
    ]);
    isAdmin = role === "admin";
    if (filter !== requestedFilter || page.signal.aborted) return;
    // A retraction can leave the last page empty.
    if (offset > 0 && offset >= total)
      return setOffset((Math.ceil(total / PAGE_SIZE) - 1) * PAGE_SIZE);
    newerButton.disabled = offset === 0;
    olderButton.disabled = offset + PAGE_SIZE >= total;
    const range = `${formatNumber(offset + 1)} to ${formatNumber(offset + episodes.length)}`;
    const successText = score?.success_rate == null ? "" : ` · success ${formatSuccess(score)}`;
    rangeLabel.textContent = total > 0 ? `${range} of ${formatNumber(total)}${successText}` : "";
    const taskTable = createTaskTable(score);
    patchChildren(taskList, taskTable.length > 0 ? [h("h2", {}, "By task"), ...taskTable] : []);
    const rows = episodes.map((summary) => createEpisodeRow(page, summary, filter));
    let emptyText = onlyFailed ? "No episode has failed." : "No episodes yet.";
    if (success || task || tag) emptyText = "No episode matches the filter.";
    patchChildren(episodeList, [createTable(EPISODE_HEADERS, rows, emptyText)]);
    patchChildren(
      retractionList,
      retractions.length > 0
        ? [
            h("h2", {}, "Retracted"),
            createTable(RETRACTION_HEADERS, retractions.map(createRetractionRow)),
          ]
        : [],
    );
  }

  const failedLabel = h("label", {}, failedCheckbox, " Only failed");
  const toolbar = h(
    "div",
    { className: "row" },
    newerButton,
    olderButton,
    failedLabel,
    successSelect,
    taskInput,
    tagInput,
    rangeLabel,
  );
  page.setContent(page.runName, toolbar, episodeList, taskList, retractionList);
  page.startPolling(2000, refreshLists);
}
