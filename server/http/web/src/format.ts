// Formats values for display.

import type { EpisodeSummary, RunStatus, Score } from "./api";

export const MISSING_VALUE = "–";

const INTEGER_FORMAT = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const THREE_DIGIT_FORMAT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export function formatNumber(value: number | null | undefined): string {
  if (value == null) return MISSING_VALUE;
  return (Math.abs(value) >= 1000 ? INTEGER_FORMAT : THREE_DIGIT_FORMAT).format(value);
}

export const formatIdentifier = (identifier: string): string => identifier.replaceAll("_", " ");

export const formatCount = (count: number, noun: string): string =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatScore = ({ mean_return, episodes }: Score): string =>
  `${formatNumber(mean_return)} over ${formatCount(episodes, "episode")}`;

const formatPercent = (fraction: number): string => `${Math.round(100 * fraction)}%`;

/** The rate with its 95% interval. */
export function formatSuccess(score: Score | null | undefined): string {
  if (score?.success_rate == null) return MISSING_VALUE;
  const interval = score.success_interval.map(formatPercent).join(" to ");
  return `${formatPercent(score.success_rate)} (${interval})`;
}

export function formatOutcome({ success, failed, ended }: EpisodeSummary): string {
  const outcome = success != null && (success ? "success" : "no success");
  return [outcome, failed && "failed", !ended && !outcome && "unfinished"]
    .filter(Boolean)
    .join(", ");
}

export const formatPhase = (status: RunStatus): string => (status.paused ? "paused" : status.phase);

/** An episode id has the stream's number in its high 32 bits, and the episode's in its low 32. */
export const formatEpisodeId = (episode: number): string =>
  `${Math.floor(episode / 2 ** 32)}.${episode % 2 ** 32}`;

/** `time` is in Unix seconds, or 0 if unknown. */
export const formatTime = (time: number): string =>
  time > 0 ? new Date(time * 1000).toLocaleString() : MISSING_VALUE;
