// The pendulum from the front. Its observation is (cos(angle), sin(angle), angular velocity).

import type { TaskRenderer } from "../observation-view";
import { fillBackground, fillRectangle, nameValues } from "./common";

const WIDTH = 900;
const HEIGHT = 300;
const ROD_LENGTH = 130;

/** Returns the angle from upright, counterclockwise. */
const getAngle = ([cosine = 1, sine = 0]: number[]): number => Math.atan2(sine, cosine);

export const PENDULUM_RENDERER: TaskRenderer = {
  describeStep: ({ observation, action }) =>
    nameValues(
      [
        ["Angle from upright", "rad"],
        ["Angular velocity", "rad/s"],
        ["Torque", "N·m"],
      ],
      [getAngle(observation), ...observation.slice(2), ...action],
    ),
  drawing: {
    elementCount: 3,
    width: WIDTH,
    height: HEIGHT,
    drawStep(context, { observation }) {
      fillBackground(context, "#f5f5f5");
      context.translate(WIDTH / 2, HEIGHT / 2);
      context.rotate(-getAngle(observation));
      fillRectangle(
        context,
        { x: 0, y: -ROD_LENGTH / 2, width: 18, height: ROD_LENGTH },
        "#c85046",
      );
      fillRectangle(context, { x: 0, y: 0, width: 9, height: 9 }, "#000");
    },
  },
};
