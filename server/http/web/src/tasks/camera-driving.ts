// The street and the trail, whose observations are images.

import type { TaskRenderer } from "../observation-view";
import { nameValues } from "./common";

export const CAMERA_DRIVING_RENDERER: TaskRenderer = {
  describeStep: ({ action }) =>
    nameValues(
      [
        ["Steering", ""],
        ["Throttle", ""],
      ],
      action,
    ),
};
