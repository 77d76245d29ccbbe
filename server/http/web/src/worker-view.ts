// Displays one step of a worker, either live or from the dataset.

import { type Driver, decodeBase64, type View } from "./api";
import { h } from "./dom";
import { formatNumber } from "./format";

const formatVector = (values: number[]): string =>
  values.map((value) => value.toFixed(2)).join(", ");

/** `view.picture` is zlib-compressed RGB. */
async function decodeImage(view: View): Promise<ImageBitmap> {
  const file = new Blob([decodeBase64(view.picture)]);
  if (view.is_jpeg) return createImageBitmap(file);
  const stream = file.stream().pipeThrough(new DecompressionStream("deflate"));
  const rgb = new Uint8Array(await new Response(stream).arrayBuffer());
  const image = new ImageData(view.width, view.height);
  const rgba = image.data.fill(255);
  for (let rgbIndex = 0, rgbaIndex = 0; rgbaIndex < rgba.length; rgbaIndex++) {
    if (rgbaIndex % 4 !== 3) rgba[rgbaIndex] = rgb[rgbIndex++] ?? 0;
  }
  return createImageBitmap(image);
}

export class WorkerView {
  readonly #caption = h("figcaption", { role: "status" }, "Waiting for the first frame…");
  readonly #canvas = h("canvas", { hidden: true, role: "img", ariaLabel: "What the worker sees" });
  readonly #stepDetails = h("p");
  readonly #observation = h("p");
  readonly element = h(
    "figure",
    { className: "worker-view" },
    this.#caption,
    this.#canvas,
    this.#stepDetails,
    this.#observation,
  );

  /** `driver` selects the caption's color. */
  setCaption(text: string, driver: Driver | "" = ""): void {
    if (this.#caption.textContent !== text) this.#caption.textContent = text;
    this.element.dataset.driver = driver;
  }

  get hasImage(): boolean {
    return !this.#canvas.hidden;
  }

  clearImage(): void {
    this.#canvas.hidden = true;
  }

  /** If `view` has no image, the previous image stays. */
  async drawView(view: View): Promise<void> {
    const policy =
      view.version > 0
        ? `Version ${view.version} · doubt ${formatNumber(view.doubt)}`
        : "No version";
    this.#stepDetails.textContent = `${policy} · action ${formatVector(view.action)}${view.failed ? " · failed" : ""}`;
    this.#observation.textContent =
      view.observation.length > 0 ? `Observation ${formatVector(view.observation)}` : "";
    if (!view.picture) return;
    const image = await decodeImage(view);
    if (this.#canvas.width !== view.width || this.#canvas.height !== view.height) {
      Object.assign(this.#canvas, { width: view.width, height: view.height });
    }
    this.#canvas.hidden = false;
    this.#canvas.getContext("2d")?.drawImage(image, 0, 0);
    image.close();
  }
}
