// The live view of a worker, from which an operator can take control. If the `worker` parameter is
// empty, the page supervises the fleet: it shows whichever robot the server offers.

import { type Controls, callApi, type Driver, type Fleet, requireField } from "../api";
import { type Child, h, patchChildren } from "../dom";
import { describeOutcomeKeys, listenForOutcomeKeys } from "../episode-editor";
import { formatEpisodeId } from "../format";
import { createKeyLabels } from "../key-labels";
import { hasIgnoredGamepad, OperatorInput } from "../operator-input";
import { type Page, sleep } from "../page";
import { createFleetSummary, createRunSummary } from "../summaries";
import { WorkerView } from "../worker-view";

/** A higher frame rate would delay the handling of the operator's input. */
const MIN_FRAME_INTERVAL_MS = 30;
/** The display counts as frozen once the next view is this late. */
const FREEZE_TIMEOUT_MS = 500;
const WATCH_TIMEOUT_MS = 2000;
const NO_WORKER_RETRY_MS = 100;
const NOT_FOUND_RETRY_MS = 250;
const HTTP_NOT_FOUND = 404;
const READ_ONLY_NOTICE = "This token is read-only. Driving needs an operator or admin token.";

const createInstructions = (controls: Controls): Child[] => [
  "Hold ",
  ...createKeyLabels(controls.take),
  controls.keys.length > 0
    ? "to take control, and steer with "
    : "to take control (controls.keys binds no input) ",
  ...createKeyLabels(controls.keys.map((key) => key.input)),
  "· Release to hand back. Only the steps that you drive become labels. ",
  ...describeOutcomeKeys(controls),
  hasIgnoredGamepad()
    ? " A gamepad without the standard mapping is connected, and is ignored."
    : "",
];

function getCaption(
  driver: Driver,
  isTeleoperated: boolean,
  isPaused: boolean,
  input?: OperatorInput,
): string {
  switch (driver) {
    case "stopped":
      if (isPaused) return "Stopped: the run is paused.";
      if (!input) return "Stopped: waiting for an operator.";
      return input.isTakeoverPressed
        ? "Stopped: control was interrupted. Release and press again to take control."
        : "Stopped: control was interrupted. Take control, or hand back.";
    case "waiting":
      return `Standing by: there is no policy yet.${input ? " Take control to provide labels." : ""}`;
    case "novice":
      return `The policy is driving${input?.offer.isUrgent ? ", and needs you" : ""}`;
    case "expert":
      if (!isTeleoperated) return "The expert is driving";
      return input?.inControl ? "You are driving" : "A person is driving";
  }
}

export function renderLiveView(page: Page): void {
  const requestedWorkerId = page.parameters.get("worker") ?? "";
  const isSupervising = !requestedWorkerId;
  let fleet: Fleet | undefined;
  let input: OperatorInput | undefined;
  let isCollecting = true;
  let isPaused = false;
  let watchedWorkerId = requestedWorkerId;
  let lastViewNumber = 0;
  let frameTimer = Promise.resolve();
  let freezeTimer: ReturnType<typeof setTimeout> | undefined;

  const runSummary = h("div");
  const workerHeading = h("h2");
  const instructions = h("p");
  const workerView = new WorkerView();
  const handBackButton = page.createButton("Hand back to the policy", async () =>
    input?.handBack(),
  );
  handBackButton.hidden = true;
  const fleetSummary = h("div");
  const outcomeMessage = h("p", { className: "hint", ariaLive: "polite" });

  async function markOutcome(success: boolean): Promise<void> {
    // The polled fleet may be a second old, and so may name the previous episode.
    const { workers } = await callApi("GetFleet", page.runRequest);
    const episode = workers.find(({ id }) => id === watchedWorkerId)?.episode;
    if (episode == null) throw new Error("This worker has not recorded an episode yet.");
    await callApi("UpdateEpisode", { run: page.runRequest, attributes: { episode, success } });
    outcomeMessage.textContent = `Episode ${formatEpisodeId(episode)} is marked as ${success ? "a success" : "no success"}.`;
  }

  async function refreshStatus(): Promise<void> {
    const run = await callApi("GetRun", { run: page.runName });
    page.runRequest.id = run.id;
    const status = requireField(run, "status");
    isCollecting = status.phase === "collecting";
    isPaused = status.paused;
    if (!isCollecting) {
      input?.close();
      input = undefined;
    }
    patchChildren(runSummary, [createRunSummary(run)]);
    fleet = await callApi("GetFleet", page.runRequest);
    const controls = requireField(fleet, "controls");
    const worker = fleet.workers.find(({ id }) => id === watchedWorkerId);
    const isOperable = isCollecting && (isSupervising || worker?.operated);
    const isReadOnly = fleet.caller_role === "read";
    if (isOperable && !isReadOnly && !page.signal.aborted)
      input ??= new OperatorInput(page, controls, requestedWorkerId);
    const notice = isOperable && isReadOnly ? [READ_ONLY_NOTICE] : [];
    patchChildren(instructions, input ? createInstructions(controls) : notice);
    page.setError(workerView, worker?.error ?? "");
    patchChildren(fleetSummary, fleet.robots > 1 ? [createFleetSummary(fleet)] : []);
  }

  /** Switches to the robot that the server offers, unless the operator is driving. */
  function followOffer(): void {
    if (!input || input.isTakeoverPressed || input.offer.workerId === watchedWorkerId) return;
    watchedWorkerId = input.offer.workerId;
    lastViewNumber = 0;
    input.workerId = "";
    input.view = undefined;
    workerView.clearImage();
  }

  /** Makes the worker stop rather than follow an operator who cannot see it. */
  function showNoLiveView(caption: string): void {
    clearTimeout(freezeTimer);
    if (input?.view) input.view = { stop_number: input.view.stop_number, expiry_time: 0 };
    workerView.setCaption(caption);
    handBackButton.hidden = true;
  }

  async function refreshView(): Promise<void> {
    if (isSupervising) followOffer();
    const worker = fleet?.workers.find(({ id }) => id === watchedWorkerId);
    workerHeading.textContent = worker?.source ?? "";
    if (!worker) {
      const reason = watchedWorkerId ? "This worker is not connected." : "No robot is available.";
      if (fleet) showNoLiveView(isCollecting ? reason : "The run has stopped collecting.");
      return sleep(NO_WORKER_RETRY_MS);
    }
    await frameTimer;
    frameTimer = sleep(MIN_FRAME_INTERVAL_MS);
    const request = { run: page.runRequest, worker: watchedWorkerId, after: lastViewNumber };
    const view = await callApi("WatchWorker", request, WATCH_TIMEOUT_MS).catch((error) => {
      showNoLiveView("The worker is unreachable.");
      if (isCollecting && error.httpStatus !== HTTP_NOT_FOUND) throw error;
    });
    if (!view) return sleep(NOT_FOUND_RETRY_MS);
    // The long poll ended without a new view.
    if (view.number === 0) return;
    lastViewNumber = view.number;
    // The previous image would stay on screen, and look live.
    if (workerView.hasImage && !view.picture) return;
    await workerView.drawView(view);
    // Inputs go to an offered robot only after its first view is on screen.
    if (input) {
      input.workerId = watchedWorkerId;
      input.view = view;
    }
    workerView.setCaption(getCaption(view.driver, worker.operated, isPaused, input), view.driver);
    handBackButton.hidden = view.driver !== "stopped" || !input || isPaused;
    clearTimeout(freezeTimer);
    const rate = fleet?.controls?.rate;
    if (!worker.operated || !rate) return;
    freezeTimer = setTimeout(
      () => showNoLiveView("The live view is frozen."),
      1000 / rate + FREEZE_TIMEOUT_MS,
    );
  }

  page.setContent(
    page.runName,
    runSummary,
    workerHeading,
    instructions,
    workerView.element,
    handBackButton,
    outcomeMessage,
    fleetSummary,
  );
  listenForOutcomeKeys(page, () => fleet, markOutcome);
  page.startPolling(1000, refreshStatus);
  page.startPolling(0, refreshView);
}
