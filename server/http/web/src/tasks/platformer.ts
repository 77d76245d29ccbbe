// The grid around the player. The observation lists the indices of the active features, and the
// newest frame has the lowest indices.

import type { TaskRenderer } from "../observation-view";
import { fillBackground, fillCell } from "./common";

const MAX_ACTIVE_FEATURES = 936;
const GRID_SIZE = 22;
const CELL_SIZE = 18;
/** Indexed by CellType in worker/tasks/platformer/level.h. */
const CELL_COLORS = [
  "#46a03c",
  "#825a32",
  "#147864",
  "#aa966e",
  "#b45032",
  "#5a5a64",
  "#1e2850",
  "#82c882",
  "#ffffff",
  "#fad228",
  "#781e78",
  "#781e78",
  "#e67814",
  "#e67814",
];
const BUTTON_NAMES = ["left", "right", "jump", "speed"];

export const PLATFORMER_RENDERER: TaskRenderer = {
  describeStep: ({ action }) => ({
    Buttons: BUTTON_NAMES.filter((_, i) => action[i]).join(", ") || "none",
  }),
  drawing: {
    elementCount: MAX_ACTIVE_FEATURES,
    width: GRID_SIZE * CELL_SIZE,
    height: GRID_SIZE * CELL_SIZE,
    drawStep(context, { observation }) {
      // The level's rows count upwards.
      const drawCell = (column: number, row: number, color: string) =>
        fillCell(context, column, GRID_SIZE - 1 - row, CELL_SIZE, color);
      fillBackground(context, "#96c8fa");
      for (const index of observation) {
        const cell = Math.floor(index / CELL_COLORS.length);
        const color = CELL_COLORS[index % CELL_COLORS.length];
        if (color && cell < GRID_SIZE ** 2)
          drawCell(Math.floor(cell / GRID_SIZE), cell % GRID_SIZE, color);
      }
      drawCell(GRID_SIZE / 2, GRID_SIZE / 2, "#dc1e1e");
    },
  },
};
