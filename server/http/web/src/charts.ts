// The charts of the dashboard and of the report. `daggerfleet compare` writes the two spec types as
// JSON, so their property names are shared with the C++ code.

import {
  Chart,
  type ChartDataset,
  Filler,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
} from "chart.js";
import { createPlaceholder, h } from "./dom";
import { formatIdentifier, formatNumber } from "./format";

Chart.register(Filler, Legend, LinearScale, LineController, LineElement, PointElement, Tooltip);

const SERIES_COLORS = ["#0072b2", "#d55e00", "#8e44ad", "#009e73", "#333333"];
/** Hidden axes on which 0 to 1 spans the chart's full width or height. */
const OVERLAY_X_AXIS = "overlayX";
const OVERLAY_Y_AXIS = "overlayY";
const REFERENCE_LINE_STYLE = {
  borderColor: "#555",
  backgroundColor: "#fff",
  borderDash: [4, 4],
  pointRadius: 0,
};
/** A line through fewer distinct x values than this may be invisible, so its points get markers. */
const MIN_POINTS_WITHOUT_MARKERS = 3;
const HEAT_MAP_CELL_PX = 8;
const HEAT_MAP_OUTLINE_PX = 3;
/** Values above this quantile all get the darkest color, so outliers do not flatten the map. */
const HEAT_MAP_MAX_QUANTILE = 0.95;

export interface Series {
  name: string;
  /** `low` and `high` bound an interval around y, which is drawn as a band. */
  points: [x: number, y: number, low?: number, high?: number][];
  /** The curves that `points` is the mean of. They are drawn as thin lines. */
  seedCurves?: [x: number, y: number][][];
  /** The points are independent samples, so no line connects them. */
  isScatter?: boolean;
  /** Default: the index of the series in its chart. */
  colorIndex?: number;
  /** y is 0 or 1. Instead of a line, the chart's full height is shaded where y is 1. */
  isIndicator?: boolean;
}

export interface LineChartSpec {
  title: string;
  /** The axis titles. */
  x: string;
  y: string;
  note?: string;
  series: Series[];
  /** Displayed instead of a chart without points. */
  emptyText?: string;
  /** A dashed horizontal line. */
  level?: { name: string; y: number };
  /** A dashed vertical line. */
  mark?: { name: string; x: number };
}

export interface HeatMapSpec {
  title: string;
  note: string;
  /** In row-major order. */
  values: number[];
  /** 1 for each cell of the regions to outline, and 0 for the others. */
  outlined: number[];
  columns: number;
}

type Points = { x: number; y: number }[];
type Dataset = ChartDataset<"line", Points>;

const needsMarkers = (points: Series["points"]): boolean =>
  new Set(points.map(([x]) => x)).size < MIN_POINTS_WITHOUT_MARKERS;

/** Only the first dataset has a label, and so an entry in the legend and a tooltip. */
function createDatasets(series: Series, seriesIndex: number): Dataset[] {
  const { name, points, seedCurves = [], isScatter, isIndicator, colorIndex } = series;
  const color = SERIES_COLORS[(colorIndex ?? seriesIndex) % SERIES_COLORS.length];
  const line: Dataset = {
    label: name,
    data: points.map(([x, y]) => ({ x, y })),
    borderColor: color,
    backgroundColor: color,
    showLine: !isScatter,
    pointRadius: isScatter || needsMarkers(points) ? 3 : 0,
  };
  const areaStyle = { borderWidth: 0, pointRadius: 0, backgroundColor: `${color}30` };
  if (isIndicator) {
    return [{ ...line, ...areaStyle, stepped: true, fill: "origin", yAxisID: OVERLAY_Y_AXIS }];
  }
  if (seedCurves.length < 2) return [line];
  const bandStyle = { ...areaStyle, backgroundColor: `${color}18` };
  const seedLines = seedCurves.map((curve) => ({
    data: curve.map(([x, y]) => ({ x, y })),
    borderColor: `${color}70`,
    borderWidth: 1,
    pointRadius: needsMarkers(curve) ? 2 : 0,
  }));
  return [
    line,
    { ...bandStyle, data: points.map(([x, y, , high]) => ({ x, y: high ?? y })), fill: "+1" },
    { ...bandStyle, data: points.map(([x, y, low]) => ({ x, y: low ?? y })) },
    ...seedLines,
  ];
}

function createReferenceLines({ mark, level }: LineChartSpec): Dataset[] {
  const lines: Dataset[] = [];
  if (mark) {
    const data = [0, 1].map((y) => ({ x: mark.x, y }));
    lines.push({ ...REFERENCE_LINE_STYLE, label: mark.name, data, yAxisID: OVERLAY_Y_AXIS });
  }
  if (level) {
    const data = [0, 1].map((x) => ({ x, y: level.y }));
    lines.push({ ...REFERENCE_LINE_STYLE, label: level.name, data, xAxisID: OVERLAY_X_AXIS });
  }
  return lines;
}

/** The owner must call destroy() when it removes `element` from the document. */
export class LineChart {
  readonly element: HTMLElement;
  readonly #chart: Chart<"line", Points>;
  readonly #placeholder = createPlaceholder("");
  #renderedJson = "";

  constructor(spec: LineChartSpec) {
    const canvas = h("canvas", { role: "img" });
    const createAxis = (title: string) => ({
      type: "linear" as const,
      // A unit in parentheses gets its own line, so that a long title fits the y axis.
      title: { display: true, text: formatIdentifier(title).split(/ (?=\()/) },
      ticks: { maxTicksLimit: 6 },
      grid: { color: "#eceff2" },
    });
    this.element = h(
      "figure",
      {},
      h("figcaption", {}, spec.title),
      h("div", { className: "plot" }, canvas, this.#placeholder),
      h("p", {}, spec.note ?? ""),
    );
    this.#chart = new Chart(canvas, {
      type: "line",
      data: { datasets: [] },
      options: {
        animation: false,
        maintainAspectRatio: false,
        locale: "en",
        interaction: { mode: "nearest", intersect: false },
        elements: { line: { borderWidth: 2 } },
        scales: {
          x: { ...createAxis(spec.x), beginAtZero: true },
          y: { ...createAxis(spec.y), beginAtZero: true },
          [OVERLAY_X_AXIS]: { type: "linear", axis: "x", display: false, min: 0, max: 1 },
          [OVERLAY_Y_AXIS]: { type: "linear", axis: "y", display: false, min: 0, max: 1 },
        },
        // The filters hide the intervals and the seeds, whose datasets have no label.
        plugins: {
          legend: { labels: { boxWidth: 12, filter: ({ text }) => Boolean(text) } },
          tooltip: { filter: ({ dataset }) => Boolean(dataset.label) },
        },
      },
    });
    this.updateData(spec);
  }

  /** Redraws the chart if `spec` changed. The caption, the note and the axis titles are fixed. */
  updateData(spec: LineChartSpec): void {
    const json = JSON.stringify(spec);
    if (json === this.#renderedJson) return;
    this.#renderedJson = json;
    const { title, series, level, emptyText = "No data yet" } = spec;
    const lastValues = series.flatMap(({ name, points }) =>
      points.slice(-1).map(([, y]) => `${name} ends at ${formatNumber(y)}`),
    );
    const hasData = lastValues.length > 0;
    if (hasData && level) lastValues.push(`${level.name} is at ${formatNumber(level.y)}`);
    const datasets = [...series.flatMap(createDatasets), ...createReferenceLines(spec)];
    const legend = this.#chart.options.plugins?.legend;
    // The legend is redundant if its only entry repeats the axis title.
    if (legend) legend.display = datasets.some(({ label }) => label && label !== spec.y);
    this.#placeholder.textContent = emptyText;
    this.#placeholder.hidden = hasData;
    this.#chart.canvas.style.visibility = hasData ? "visible" : "hidden";
    this.#chart.canvas.ariaLabel = `${title}: ${lastValues.join(", ")}`;
    this.#chart.data.datasets = datasets;
    this.#chart.update();
  }

  destroy(): void {
    this.#chart.destroy();
  }
}

export function createHeatMap({
  title,
  note,
  values,
  outlined,
  columns,
}: HeatMapSpec): HTMLElement {
  const size = HEAT_MAP_CELL_PX;
  const canvas = h("canvas", {
    className: "heat-map",
    role: "img",
    ariaLabel: title,
    width: columns * size,
    height: (values.length / columns) * size,
  });
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  const maxValue =
    values.toSorted((a, b) => a - b)[Math.floor(values.length * HEAT_MAP_MAX_QUANTILE)] || 1;
  for (const [i, value] of values.entries()) {
    const x = (i % columns) * size;
    const y = Math.floor(i / columns) * size;
    context.fillStyle = `hsl(22 90% ${98 - 60 * Math.min(value / maxValue, 1)}%)`;
    context.fillRect(x, y, size, size);
    context.fillStyle = "#000";
    if (x > 0 && outlined[i] !== outlined[i - 1]) context.fillRect(x, y, HEAT_MAP_OUTLINE_PX, size);
    if (y > 0 && outlined[i] !== outlined[i - columns])
      context.fillRect(x, y, size, HEAT_MAP_OUTLINE_PX);
  }
  return h("figure", {}, h("figcaption", {}, title), canvas, h("p", {}, note));
}
