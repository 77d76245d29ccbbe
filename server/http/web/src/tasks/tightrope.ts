// The tightrope walker. Its observation is (the apparent sway direction, whether it has fallen).

import type { TaskRenderer } from "../observation-view";
import { fillBackground, fillRectangle } from "./common";

const WIDTH = 900;
const HEIGHT = 240;
const WALKER_HEIGHT = 90;
const SWAY_ANGLE = 0.2;
const ACTION_NAMES = ["lean against a left sway", "lean against a right sway", "climb back"];

export const TIGHTROPE_RENDERER: TaskRenderer = {
  describeStep: ({ observation: [sway, hasFallen], action: [action = 0] }) => ({
    "Apparent sway": sway ? "right" : "left",
    Position: hasFallen ? "fallen" : "on the rope",
    Action: ACTION_NAMES[action] ?? `${action}`,
  }),
  drawing: {
    elementCount: 2,
    width: WIDTH,
    height: HEIGHT,
    drawStep(context, { observation: [sway, hasFallen] }) {
      fillBackground(context, "#ebf0fa");
      context.translate(WIDTH / 2, HEIGHT / 2);
      fillRectangle(context, { x: 0, y: 0, width: WIDTH, height: 4 }, "#6e5032");
      context.rotate(sway ? SWAY_ANGLE : -SWAY_ANGLE);
      const y = ((hasFallen ? 1 : -1) * WALKER_HEIGHT) / 2;
      const walker = { x: 0, y, width: 14, height: WALKER_HEIGHT };
      fillRectangle(context, walker, hasFallen ? "#d21e1e" : "#285ac8");
    },
  },
};
