// Helpers for the renderers of the built-in tasks.

export interface Rectangle {
  /** The center. */
  x: number;
  y: number;
  width: number;
  height: number;
  /** In radians, from the x axis towards the y axis. */
  angle?: number;
}

export function fillBackground(context: CanvasRenderingContext2D, color: string): void {
  context.fillStyle = color;
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
}

export function fillRectangle(
  context: CanvasRenderingContext2D,
  { x, y, width, height, angle = 0 }: Rectangle,
  color: string,
): void {
  context.save();
  context.translate(x, y);
  context.rotate(angle);
  context.fillStyle = color;
  context.fillRect(-width / 2, -height / 2, width, height);
  context.restore();
}

/** Fills one cell of a grid of squares that starts at the top left of the canvas. */
export function fillCell(
  context: CanvasRenderingContext2D,
  column: number,
  row: number,
  cellSize: number,
  color: string,
): void {
  context.fillStyle = color;
  context.fillRect(column * cellSize, row * cellSize, cellSize, cellSize);
}

/** Formats `values[i]` with the name and the unit in `labels[i]`. */
export function nameValues(
  labels: [name: string, unit: string][],
  values: number[],
): Record<string, string> {
  return Object.fromEntries(
    labels.map(([name, unit], i) => [name, `${values[i]?.toFixed(2)} ${unit}`.trim()]),
  );
}
