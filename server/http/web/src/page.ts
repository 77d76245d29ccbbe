// The state that every dashboard page has: its URL parameters, its lifetime and its errors.

import {
  ApiError,
  callApi,
  type Fleet,
  hasToken,
  type RunRequest,
  storeToken,
  UNREACHABLE_MESSAGE,
} from "./api";
import { LineChart, type LineChartSpec } from "./charts";
import { createHint, getElement, h } from "./dom";

export type UrlParameters = Record<string, string | number>;
type Action = () => Promise<void>;

const USER_ACTION_ERROR_DURATION_MS = 8000;
/** Longer than a status poll, so that a page can withdraw an error that the end of its run caused. */
const REPORTED_ERROR_DELAY_MS = 2000;
const POLL_RETRY_DELAY_MS = 500;
const HTTP_UNAUTHORIZED = 401;

export const makeUrl = (parameters: UrlParameters): string =>
  `#${new URLSearchParams(Object.entries(parameters).map(([key, value]) => [key, `${value}`]))}`;

export const sleep = (ms: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, ms));

/** Lives from one navigation to the next. */
export class Page {
  /** Empty on the list of runs. */
  readonly runName: string;
  /** Identifies the run in API calls. A page may set `id` once it knows it. */
  readonly runRequest: RunRequest;
  readonly #abortController = new AbortController();
  /** Aborted when the page closes. */
  readonly signal = this.#abortController.signal;
  readonly #errorsBySource = new Map<unknown, string>();
  /** The errors that setError() has not displayed yet. */
  readonly #pendingErrorsBySource = new Map<unknown, { message: string }>();
  #lastUserAction: Action | undefined;
  #isServerExitExpected = false;
  #role: Fleet["caller_role"] | undefined;

  constructor(readonly parameters: URLSearchParams) {
    this.runName = parameters.get("run") ?? "";
    this.runRequest = { run: this.runName };
    this.#renderErrors();
  }

  /** Returns the URL of another page of the same run. */
  makeRunUrl(parameters: UrlParameters): string {
    return makeUrl({ run: this.runName, ...parameters });
  }

  /** The role of the user's token, so that a page offers only the actions that it allows. */
  async getRole(): Promise<Fleet["caller_role"]> {
    this.#role ??= (await callApi("GetFleet", this.runRequest)).caller_role;
    return this.#role;
  }

  setContent(title: string, ...children: Node[]): void {
    document.title = `${title} · daggerfleet`;
    const heading = h("h1", { tabIndex: -1 }, title);
    getElement("main").replaceChildren(heading, ...children);
    heading.focus();
  }

  /** The chart is destroyed when the page closes. */
  createChart(spec: LineChartSpec): LineChart {
    const chart = new LineChart(spec);
    this.signal.addEventListener("abort", () => chart.destroy());
    return chart;
  }

  /**
   * Unless `isRepeatable`, the button ignores the second click of a double click, the auto-repeat
   * of a key, and every click while `action` is running.
   */
  createButton(
    text: string,
    action: Action,
    { ariaLabel = text, className = "", isRepeatable = false } = {},
  ): HTMLButtonElement {
    let isRunning = false;
    const onclick = async ({ detail: clickCount }: MouseEvent) => {
      if (!isRepeatable && (isRunning || clickCount > 1)) return;
      isRunning = true;
      await this.runUserAction(action);
      isRunning = false;
    };
    const onkeydown = (event: KeyboardEvent) => {
      if (!isRepeatable && event.repeat && event.key === "Enter") event.preventDefault();
    };
    return h("button", { type: "button", ariaLabel, className, onclick, onkeydown }, text);
  }

  /** An error is displayed until the next user action, for at most USER_ACTION_ERROR_DURATION_MS. */
  async runUserAction(action: Action): Promise<void> {
    this.clearError(this.#lastUserAction);
    // Each invocation is its own error source, so that an earlier timer does not clear its error.
    const invocation = () => action();
    this.#lastUserAction = invocation;
    if (await this.#runAction(invocation)) return;
    setTimeout(() => this.clearError(invocation), USER_ACTION_ERROR_DURATION_MS);
  }

  /**
   * Runs `action` repeatedly, `intervalMs` apart, while the page is open. Unless `whileHidden`, it
   * pauses while the tab is hidden.
   */
  async startPolling(
    intervalMs: number,
    action: Action,
    { whileHidden = false } = {},
  ): Promise<void> {
    while (!this.signal.aborted) {
      const succeeded = (whileHidden || !document.hidden) && (await this.#runAction(action));
      if (!succeeded) await sleep(POLL_RETRY_DELAY_MS);
      else if (intervalMs > 0) await sleep(intervalMs);
    }
  }

  /** While `isExpected`, an unreachable server is not displayed as an error. */
  setServerExitExpected(isExpected: boolean): void {
    this.#isServerExitExpected = isExpected;
    this.#renderErrors();
  }

  /**
   * Displays `message` once `source` has been in error for REPORTED_ERROR_DELAY_MS. `source` is any
   * key, and has at most one error at a time. An empty `message` clears it.
   */
  setError(source: unknown, message: string): void {
    const pending = this.#pendingErrorsBySource.get(source);
    if (!message) {
      this.clearError(source);
    } else if (this.#errorsBySource.has(source)) {
      this.#showError(source, message);
    } else if (pending) {
      pending.message = message;
    } else {
      const error = { message };
      this.#pendingErrorsBySource.set(source, error);
      setTimeout(() => {
        if (this.#pendingErrorsBySource.get(source) === error)
          this.#showError(source, error.message);
      }, REPORTED_ERROR_DELAY_MS);
    }
  }

  clearError(source: unknown): void {
    this.#pendingErrorsBySource.delete(source);
    this.#errorsBySource.delete(source);
    this.#renderErrors();
  }

  close(): void {
    this.#abortController.abort();
  }

  /**
   * Returns whether `action` succeeded. Its error is displayed until it next succeeds, except that
   * an authentication error replaces the page with the sign-in form.
   */
  async #runAction(action: Action): Promise<boolean> {
    try {
      await action();
      this.clearError(action);
      return true;
    } catch (error) {
      if (error instanceof ApiError && error.httpStatus === HTTP_UNAUTHORIZED) {
        this.#showSignInForm(error.message);
      } else {
        this.#showError(action, error instanceof Error ? error.message : `${error}`);
      }
      return false;
    }
  }

  #showError(source: unknown, message: string): void {
    this.#errorsBySource.set(source, message);
    this.#renderErrors();
  }

  #renderErrors(): void {
    if (this.signal.aborted) return;
    const banner = getElement("#error");
    const messages = new Set(this.#errorsBySource.values());
    if (this.#isServerExitExpected) messages.delete(UNREACHABLE_MESSAGE);
    const text = [...messages].filter(Boolean).join(" · ");
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !text;
  }

  #showSignInForm(reason: string): void {
    if (this.signal.aborted) return;
    this.#errorsBySource.clear();
    this.#renderErrors();
    this.close();
    const input = h("input", { type: "password", required: true, size: 48, autocomplete: "off" });
    const onsubmit = () => {
      storeToken(input.value.trim());
      dispatchEvent(new Event("hashchange"));
      return false;
    };
    const hint =
      "Open the URL that the command printed, or paste the token from a credentials file.";
    const form = h(
      "form",
      { className: "row", onsubmit },
      h("label", {}, "Token ", input),
      h("button", {}, "Sign in"),
    );
    this.setContent(
      "Sign in",
      h(
        "p",
        {},
        hasToken() ? `Authentication failed: ${reason}.` : "This server requires a token.",
      ),
      createHint(hint),
      form,
    );
    input.focus();
  }
}
