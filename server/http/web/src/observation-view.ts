// Displays the observation of a stored step: drawn and named for a built-in task, else as numbers.

import type { View } from "./api";
import { createDescriptionList, h, patchChildren } from "./dom";

const MAX_LISTED_ELEMENTS = 64;

/** How to display the steps of one task. */
export interface TaskRenderer {
  /** Returns the step's values for display, by name. */
  describeStep(view: View): Record<string, string>;
  /** Omitted if the observation is an image that the server decodes. */
  drawing?: {
    /** The length of `View.observation`. A run with another length is not of this task. */
    elementCount: number;
    /** In pixels. */
    width: number;
    height: number;
    /** Must paint the whole canvas. */
    drawStep(context: CanvasRenderingContext2D, view: View): void;
  };
}

function listElements({ observation }: View): string {
  if (observation.length === 0) return "";
  const elements = observation.slice(0, MAX_LISTED_ELEMENTS).map((value) => value.toFixed(2));
  if (observation.length > MAX_LISTED_ELEMENTS) elements.push("…");
  return `Observation ${elements.join(", ")}`;
}

export class ObservationView {
  readonly #canvas = h("canvas", { hidden: true, role: "img", ariaLabel: "The observed state" });
  readonly #values = h("div");
  readonly element = h("div", {}, this.#canvas, this.#values);
  readonly #renderer: TaskRenderer | undefined;

  constructor(renderer?: TaskRenderer) {
    this.#renderer = renderer;
  }

  drawStep(view: View): void {
    const drawing = this.#renderer?.drawing;
    if (!this.#renderer || view.observation.length !== (drawing?.elementCount ?? 0)) {
      patchChildren(this.#values, [h("p", {}, listElements(view))]);
      return;
    }
    patchChildren(this.#values, [createDescriptionList(this.#renderer.describeStep(view))]);
    if (!drawing) return;
    // Assigning the size also resets the context.
    Object.assign(this.#canvas, { width: drawing.width, height: drawing.height, hidden: false });
    drawing.drawStep(this.#canvas.getContext("2d") as CanvasRenderingContext2D, view);
  }
}
