// The notice above every page of a run: why it failed, why a worker cannot load its version, and
// where the policy of a finished run is.

import { ApiError, callApi, type RunStatus, requireField } from "./api";
import { type Child, getElement, h, patchChildren } from "./dom";
import { formatCount, formatScore } from "./format";
import type { Page } from "./page";

const POLICY_PATH_STORAGE_KEY = "policy";
const POLL_INTERVAL_MS = 1000;

/** Outlives a navigation, since a server that has exited cannot be asked again. */
const lastStatusByRun = new Map<string, RunStatus>();

/** Remembers where the command that owns the server saves the policy, until the tab closes. */
export function storePolicyPath(path: string): void {
  sessionStorage.setItem(POLICY_PATH_STORAGE_KEY, path);
}

const hasEnded = (status?: RunStatus): boolean =>
  status?.phase === "finished" || status?.phase === "failed";

function describePolicy({ best, evaluation }: RunStatus): Child[] {
  if (best === 0) return ["It has no policy."];
  const score = evaluation ? `, with a return of ${formatScore(evaluation)}` : "";
  const path = sessionStorage.getItem(POLICY_PATH_STORAGE_KEY);
  const location = path
    ? ["The policy file is ", h("code", {}, path)]
    : ["It can be downloaded under Versions while the server is running."];
  return [`The best policy is version ${best}${score}. `, ...location];
}

function createMessages(status: RunStatus, isServerReachable: boolean): HTMLElement[] {
  const messages: HTMLElement[] = [];
  const addMessage = (className: string, ...children: Child[]) =>
    messages.push(h("p", { className }, ...children));
  if (status.phase === "failed") addMessage("failure", `The run failed: ${status.reason}`);
  if (status.phase === "finished") {
    addMessage("success", "The run has finished. ", ...describePolicy(status));
  }
  if (status.worker_error) {
    addMessage("failure", `A worker cannot load its policy version: ${status.worker_error}`);
  }
  if (status.damaged_batches > 0) {
    const count = formatCount(status.damaged_batches, "stored record");
    addMessage("failure", `Corrupt data is left out of the dataset: ${count}.`);
  }
  if (status.waiting_reason) addMessage("", `The run is waiting: ${status.waiting_reason}`);
  if (hasEnded(status) && !isServerReachable) {
    addMessage("", "The server has stopped, so this page is no longer updated.");
  }
  return messages;
}

/** Keeps the notice up to date until `page` closes. */
export function startRunNotice(page: Page): void {
  const notice = getElement("#notice");
  page.signal.addEventListener("abort", () => notice.replaceChildren());
  const renderNotice = (isServerReachable: boolean) => {
    if (page.signal.aborted) return;
    const status = lastStatusByRun.get(page.runName);
    page.setServerExitExpected(hasEnded(status));
    patchChildren(notice, status ? createMessages(status, isServerReachable) : []);
  };
  const refreshNotice = async () => {
    try {
      const run = await callApi("GetRun", { run: page.runName });
      lastStatusByRun.set(page.runName, requireField(run, "status"));
      renderNotice(true);
    } catch (error) {
      const isUnreachable = error instanceof ApiError && error.httpStatus === 0;
      if (!isUnreachable) lastStatusByRun.delete(page.runName);
      renderNotice(!isUnreachable);
      throw error;
    }
  };
  renderNotice(true);
  // `train` exits soon after its run ends, so a hidden tab must not miss the final status.
  page.startPolling(POLL_INTERVAL_MS, refreshNotice, { whileHidden: true });
}
