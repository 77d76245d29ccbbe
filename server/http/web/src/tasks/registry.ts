// Looks up the renderer of a built-in task. Each decodes the observation that the task of the same
// name in worker/tasks defines.

import type { TaskRenderer } from "../observation-view";
import { CAMERA_DRIVING_RENDERER } from "./camera-driving";
import { KART_RENDERER } from "./kart";
import { OCR_RENDERER } from "./ocr";
import { PENDULUM_RENDERER } from "./pendulum";
import { PLATFORMER_RENDERER } from "./platformer";
import { ROAD_RENDERER } from "./road";
import { TIGHTROPE_RENDERER } from "./tightrope";

const RENDERERS = new Map<string, TaskRenderer>([
  ["kart", KART_RENDERER],
  ["ocr", OCR_RENDERER],
  ["pendulum", PENDULUM_RENDERER],
  ["platformer", PLATFORMER_RENDERER],
  ["road", ROAD_RENDERER],
  ["street", CAMERA_DRIVING_RENDERER],
  ["tightrope", TIGHTROPE_RENDERER],
  ["trail", CAMERA_DRIVING_RENDERER],
]);

export const findTaskRenderer = (taskName: string): TaskRenderer | undefined =>
  RENDERERS.get(taskName.toLowerCase());
