// The road from above, with the next parked car in each lane. Lengths are in meters.

import type { TaskRenderer } from "../observation-view";
import { fillBackground, fillRectangle, nameValues } from "./common";

const PIXELS_PER_METER = 14;
const VIEW = { behind: 8, ahead: 64, halfWidth: 8 };
const LANE_WIDTH = 3;
const CAR_SIZE = { width: 4, height: 1.5 };
/** The observed distance if no parked car is within range. */
const SENSOR_RANGE = 60;

export const ROAD_RENDERER: TaskRenderer = {
  describeStep: ({ observation, action }) =>
    nameValues(
      [
        ["Lateral offset", "m"],
        ["Heading", "rad"],
        ["Speed", "m/s"],
        ["To the lane's left edge", "m"],
        ["To the lane's right edge", "m"],
        ["Next car, left lane", "m"],
        ["Next car, right lane", "m"],
        ["Target steering angle", "rad"],
        ["Target speed", "m/s"],
      ],
      [...observation, ...action],
    ),
  drawing: {
    elementCount: 7,
    width: (VIEW.behind + VIEW.ahead) * PIXELS_PER_METER,
    height: 2 * VIEW.halfWidth * PIXELS_PER_METER,
    drawStep(context, { observation, failed }) {
      const [offset = 0, heading = 0, , , , leftCarDistance = 0, rightCarDistance = 0] =
        observation;
      fillBackground(context, "#669966");
      // The origin is on the center line, next to the car, and y points to the left.
      context.scale(PIXELS_PER_METER, -PIXELS_PER_METER);
      context.translate(VIEW.behind, -VIEW.halfWidth);
      const road = { x: 0, y: 0, width: 2 * VIEW.ahead };
      fillRectangle(context, { ...road, height: 2 * LANE_WIDTH }, "#505050");
      fillRectangle(context, { ...road, height: 0.1 }, "#f0f0f0");
      const parkedCars = [
        { x: leftCarDistance, y: LANE_WIDTH / 2 },
        { x: rightCarDistance, y: -LANE_WIDTH / 2 },
      ];
      for (const position of parkedCars.filter(({ x }) => x < SENSOR_RANGE)) {
        fillRectangle(context, { ...position, ...CAR_SIZE }, "#c8c8c8");
      }
      const car = { x: 0, y: offset, angle: heading, ...CAR_SIZE };
      fillRectangle(context, car, failed ? "#e62828" : "#3296ff");
    },
  },
};
