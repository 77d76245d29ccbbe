// Sends the operator's keyboard and gamepad state to the server.

import { type Controls, callApi, type View } from "./api";
import type { Page } from "./page";

/** Much shorter than the 200 ms input timeout, after which a worker executes its safe action. */
const ACTIVE_HEARTBEAT_MS = 40;
const IDLE_HEARTBEAT_MS = 250;
const GAMEPAD_POLL_MS = 8;
const REQUEST_TIMEOUT_MS = 1000;
const MAX_REQUESTS_IN_FLIGHT = 3;
const AXIS_DEAD_ZONE = 0.1;
const PRESS_THRESHOLD = 0.5;
/** After these, the page may never receive the release of an input that is held. */
const INPUT_LOSS_EVENTS = [
  "blur",
  "contextmenu",
  "dragstart",
  "gamepaddisconnected",
  "visibilitychange",
];
/** Lower than every worker's stop number, so that the server ignores the command. */
const NO_STOP_NUMBER = -1;

/** How far each active input is pressed, from 0 to 1. */
type Inputs = Record<string, number>;

const listGamepads = (): Gamepad[] => [...(navigator.getGamepads?.() ?? [])].filter((pad) => !!pad);

/** With an unknown layout, a trigger or a pedal can be an axis that is fully deflected at rest. */
const hasKnownLayout = (gamepad: Gamepad): boolean => gamepad.mapping !== "";

export const hasIgnoredGamepad = (): boolean => !listGamepads().every(hasKnownLayout);

function readGamepad(gamepad: Gamepad): Inputs {
  const inputs: Inputs = {};
  gamepad.buttons.forEach(({ value }, i) => {
    if (value > 0) inputs[`button${i}`] = value;
  });
  gamepad.axes.forEach((value, i) => {
    const deflection = (Math.abs(value) - AXIS_DEAD_ZONE) / (1 - AXIS_DEAD_ZONE);
    if (deflection > 0) inputs[`axis${i}${value < 0 ? "-" : "+"}`] = deflection;
  });
  return inputs;
}

/** Calls Drive on every input change and as a heartbeat, until it or the page closes. */
export class OperatorInput {
  /** The worker that receives the inputs. Empty for none. */
  workerId: string;
  /** The view of that worker that is on screen. An `expiry_time` of 0 means that it is frozen. */
  view: Pick<View, "stop_number" | "expiry_time"> | undefined;
  /** Whether the last response said that this operator controls the worker. */
  inControl = false;
  /** The worker that the server last proposed to this operator. */
  offer = { workerId: "", isUrgent: false };

  readonly #page: Page;
  readonly #abortController = new AbortController();
  readonly #controls: Controls;
  readonly #acceptsOffers: boolean;
  readonly #pressedKeys = new Set<string>();
  readonly #operatorId = crypto.getRandomValues(new Uint32Array(4)).join("-");
  /** The gamepad that was last read, and its inputs. */
  #gamepad: { index: number; inputs: Inputs } | undefined;
  /** Whether the gamepad is ignored until its takeover input is released. */
  #isGamepadBlocked = false;
  /** The stop number that was on screen when the takeover began. Undefined without a takeover. */
  #pressStopNumber: number | undefined;
  #isInputLost = false;
  #lastSentSequence = 0;
  #lastAnsweredSequence = 0;
  #inFlightCount = 0;
  #lastSent = { inputsJson: "", timeMs: 0 };

  /** With an empty `workerId`, the operator supervises the fleet and asks the server for offers. */
  constructor(page: Page, controls: Controls, workerId: string) {
    this.#page = page;
    this.#controls = controls;
    this.workerId = workerId;
    this.#acceptsOffers = !workerId;
    const signal = AbortSignal.any([page.signal, this.#abortController.signal]);
    const mappedInputs = new Set([...controls.take, ...controls.keys.map((key) => key.input)]);
    const handleKey = (event: KeyboardEvent) => {
      // On macOS, no other key reports its release while Meta is held.
      if (event.metaKey || event.key === "Meta") return this.#handleInputLoss();
      if (!mappedInputs.has(event.code)) return;
      event.preventDefault();
      // Auto-repeat is ignored, so a key that was held when focus was lost must be pressed again.
      if (event.repeat) return;
      if (event.type === "keydown") this.#pressedKeys.add(event.code);
      else this.#pressedKeys.delete(event.code);
      this.#sendInputs();
    };
    addEventListener("keydown", handleKey, { signal });
    addEventListener("keyup", handleKey, { signal });
    for (const type of INPUT_LOSS_EVENTS) {
      addEventListener(type, () => this.#handleInputLoss(), { signal });
    }
    const timer = setInterval(() => this.#sendInputsIfDue(), GAMEPAD_POLL_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  get isTakeoverPressed(): boolean {
    return this.#pressStopNumber !== undefined;
  }

  /** Returns control of a stopped worker to its policy. */
  handBack(): Promise<void> {
    return this.#sendInputs(true);
  }

  /** Stops sending inputs, and removes any error that they caused. */
  close(): void {
    this.#abortController.abort();
    this.#page.clearError(this);
  }

  #hasTakeover(inputs: Inputs): boolean {
    return this.#controls.take.some((name) => (inputs[name] ?? 0) >= PRESS_THRESHOLD);
  }

  // Losing an input must not count as releasing it, which would hand control to the policy.
  #handleInputLoss(): void {
    this.#isInputLost ||= this.isTakeoverPressed;
    this.#isGamepadBlocked ||= this.#hasTakeover(this.#gamepad?.inputs ?? {});
    this.#pressStopNumber = undefined;
    this.#pressedKeys.clear();
  }

  /** Returns the gamepad's inputs, unless they were held while the page could not accept them. */
  #pollGamepad(): Inputs {
    const gamepad = listGamepads().find(hasKnownLayout);
    const inputs = gamepad ? readGamepad(gamepad) : {};
    const isFocused = document.hasFocus() && !document.hidden;
    // This can be observed before the event that reports it.
    const isLost = !isFocused || !gamepad || gamepad.index !== this.#gamepad?.index;
    if (isLost && this.#hasTakeover(this.#gamepad?.inputs ?? {})) this.#handleInputLoss();
    this.#gamepad = gamepad && { index: gamepad.index, inputs };
    if (gamepad && !this.#hasTakeover(inputs)) this.#isGamepadBlocked = false;
    else if (gamepad && !isFocused) this.#isGamepadBlocked = true;
    return isFocused && !this.#isGamepadBlocked ? inputs : {};
  }

  /** Returns the current inputs, and records the start or the end of a takeover. */
  #pollInputs(): Inputs {
    const inputs = this.#pollGamepad();
    for (const key of this.#pressedKeys) inputs[key] = 1;
    if (!this.#hasTakeover(inputs)) {
      this.#pressStopNumber = undefined;
    } else if (!this.isTakeoverPressed) {
      this.#pressStopNumber = this.view?.stop_number ?? NO_STOP_NUMBER;
      this.#isInputLost = false;
    }
    return inputs;
  }

  #sendInputsIfDue(): void {
    const hasChanged = JSON.stringify(this.#pollInputs()) !== this.#lastSent.inputsJson;
    const isActive = this.isTakeoverPressed || this.inControl || this.#acceptsOffers;
    const isPresent = !document.hidden && (isActive || this.#lastSentSequence > 0);
    if (!isPresent || this.#inFlightCount >= MAX_REQUESTS_IN_FLIGHT) return;
    const heartbeatMs = isActive ? ACTIVE_HEARTBEAT_MS : IDLE_HEARTBEAT_MS;
    const isHeartbeatDue = performance.now() - this.#lastSent.timeMs >= heartbeatMs;
    if (isHeartbeatDue || hasChanged) this.#sendInputs();
  }

  async #sendInputs(handBack = false): Promise<void> {
    const inputs = this.#pollInputs();
    const sequence = ++this.#lastSentSequence;
    this.#lastSent = { inputsJson: JSON.stringify(inputs), timeMs: performance.now() };
    const request = {
      run: this.#page.runRequest,
      person: this.#operatorId,
      sequence,
      worker: this.workerId,
      inputs,
      hand_back: handBack,
      available: this.#acceptsOffers,
      stop_number: this.#pressStopNumber ?? this.view?.stop_number ?? NO_STOP_NUMBER,
      view_expiry_time: this.view?.expiry_time ?? 0,
      input_lost: this.#isInputLost,
    };
    this.#inFlightCount++;
    const response = await callApi("Drive", request, REQUEST_TIMEOUT_MS).catch(
      (error: Error) => error,
    );
    this.#inFlightCount--;
    // Responses can arrive out of order.
    if (sequence < this.#lastAnsweredSequence || this.#abortController.signal.aborted) return;
    this.#lastAnsweredSequence = sequence;
    if (response instanceof Error) {
      this.#page.setError(this, response.message);
      this.inControl = false;
      return;
    }
    this.#page.clearError(this);
    this.inControl = response.in_control;
    this.offer = { workerId: response.offer, isUrgent: response.urgent };
  }
}
