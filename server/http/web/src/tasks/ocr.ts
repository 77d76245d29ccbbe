// A handwritten letter. The observation is its row-major pixels, then the previous prediction.

import { MISSING_VALUE } from "../format";
import type { TaskRenderer } from "../observation-view";
import { fillCell } from "./common";

const ROW_COUNT = 16;
const COLUMN_COUNT = 8;
const PIXEL_COUNT = ROW_COUNT * COLUMN_COUNT;
const CELL_SIZE = 24;
const LETTERS = "abcdefghijklmnopqrstuvwxyz";

const formatLetter = (classIndex = -1): string => LETTERS[classIndex] ?? MISSING_VALUE;

export const OCR_RENDERER: TaskRenderer = {
  describeStep: ({ observation, action }) => ({
    "Previous letter": formatLetter(observation[PIXEL_COUNT]),
    "Read as": formatLetter(action[0]),
  }),
  drawing: {
    elementCount: PIXEL_COUNT + 1,
    width: COLUMN_COUNT * CELL_SIZE,
    height: ROW_COUNT * CELL_SIZE,
    drawStep(context, { observation }) {
      for (const [i, pixel] of observation.slice(0, PIXEL_COUNT).entries()) {
        const color = pixel ? "#000" : "#fff";
        fillCell(context, i % COLUMN_COUNT, Math.floor(i / COLUMN_COUNT), CELL_SIZE, color);
      }
    },
  },
};
