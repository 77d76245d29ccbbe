// The state of the episode list. It is kept in the URL, so that it survives Back and a reload.

import type { Page, UrlParameters } from "./page";

export interface EpisodeFilter {
  /** The number of newest episodes to skip. */
  offset: number;
  onlyFailed: boolean;
  /** "true", "false", or empty for any outcome. */
  success: string;
  /** Each is empty for any. */
  task: string;
  tag: string;
}

export const readEpisodeFilter = ({ parameters }: Page): EpisodeFilter => ({
  offset: Math.max(Number.parseInt(parameters.get("offset") ?? "", 10) || 0, 0),
  onlyFailed: parameters.has("failed"),
  success: parameters.get("success") ?? "",
  task: parameters.get("task") ?? "",
  tag: parameters.get("tag") ?? "",
});

const toUrlParameters = ({
  offset,
  onlyFailed,
  success,
  task,
  tag,
}: EpisodeFilter): UrlParameters => ({
  ...(offset > 0 && { offset }),
  ...(onlyFailed && { failed: 1 }),
  ...(success && { success }),
  ...(task && { task }),
  ...(tag && { tag }),
});

/** Returns the `filter` of a ListEpisodes request. */
export const toRequestFilter = ({ onlyFailed, success, task, tag }: EpisodeFilter) => ({
  ...(onlyFailed && { failed: true }),
  ...(success && { success: success === "true" }),
  ...(task && { task }),
  ...(tag && { tags: [tag] }),
});

export const makeEpisodeListUrl = (page: Page, filter: EpisodeFilter): string =>
  page.makeRunUrl({ tab: "episodes", ...toUrlParameters(filter) });

/** The replay passes `filter` back to the list. */
export const makeReplayUrl = (page: Page, episode: number, filter: EpisodeFilter): string =>
  page.makeRunUrl({ episode, ...toUrlParameters(filter) });
