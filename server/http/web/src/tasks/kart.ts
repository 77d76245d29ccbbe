// The kart's camera. Its observation is a row-major grid of CIELAB colors.

import type { TaskRenderer } from "../observation-view";
import { fillCell, nameValues } from "./common";

const ROW_COUNT = 19;
const COLUMN_COUNT = 25;
const CHANNEL_COUNT = 3;
const CELL_SIZE = 20;

export const KART_RENDERER: TaskRenderer = {
  describeStep: ({ action }) => nameValues([["Steering", ""]], action),
  drawing: {
    elementCount: ROW_COUNT * COLUMN_COUNT * CHANNEL_COUNT,
    width: COLUMN_COUNT * CELL_SIZE,
    height: ROW_COUNT * CELL_SIZE,
    drawStep(context, { observation }) {
      for (let cell = 0; cell < ROW_COUNT * COLUMN_COUNT; cell++) {
        const channels = observation.slice(cell * CHANNEL_COUNT, (cell + 1) * CHANNEL_COUNT);
        const color = `lab(${channels.join(" ")})`;
        fillCell(context, cell % COLUMN_COUNT, Math.floor(cell / COLUMN_COUNT), CELL_SIZE, color);
      }
    },
  },
};
