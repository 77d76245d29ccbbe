// The entry point of the report that `daggerfleet compare` writes. Its data is embedded in the page.

import type { Config } from "./api";
import { createHeatMap, type HeatMapSpec, LineChart, type LineChartSpec } from "./charts";
import { createHint, createTable, getElement, h, type TableRow } from "./dom";
import { formatCount, formatIdentifier, formatNumber, MISSING_VALUE } from "./format";

interface Method {
  name: string;
  /** Of the first seed's run. */
  config: Config;
  /** A run omits a figure that is undefined for it. */
  runs: { seed: number; figures: Record<string, number> }[];
}

interface Figure {
  name: string;
  unit: string;
  description: string;
  /** Describes a run's training, as opposed to its evaluation episodes. */
  isTraining: boolean;
  /** The formatted mean and interval of each method. */
  summaries: string[];
}

interface Report {
  intervalNote: string;
  expertNote: string;
  /** Never empty. */
  methods: [Method, ...Method[]];
  figures: Figure[];
  charts: (LineChartSpec | HeatMapSpec)[];
}

/** The settings that identify a run, and that the summary table already shows. */
const RUN_IDENTITY_KEYS = ["name", "method", "seed"];

function createFigureRow({ name, unit, summaries }: Figure, methods: Method[]): TableRow {
  const cells = methods.map(({ runs }, i) => {
    const values = runs.map(({ figures }) => figures[name]);
    if (values.every((value) => value === undefined)) return MISSING_VALUE;
    const seedValues = runs.length > 1 ? `by seed: ${values.map(formatNumber).join("; ")}` : "";
    return h("div", {}, summaries[i] ?? "", h("small", {}, seedValues));
  });
  return [h("div", {}, formatIdentifier(name), h("small", {}, unit)), ...cells];
}

function createSummary({ methods, figures, intervalNote, expertNote }: Report): HTMLElement[] {
  const { config, runs } = methods[0];
  const episodes = formatCount(config.evaluation?.episodes ?? 0, "new episode");
  const createSection = (title: string, isTraining: boolean): TableRow[] => {
    const rows = figures
      .filter((figure) => figure.isTraining === isTraining)
      .map((figure) => createFigureRow(figure, methods));
    return rows.length > 0 ? [title, ...rows] : [];
  };
  const definitions = figures
    .filter(({ description }) => description)
    .map(({ name, description }) =>
      h("p", { className: "hint" }, h("b", {}, `${formatIdentifier(name)}: `), description),
    );
  const seeds = runs.map(({ seed }) => seed).join(", ");
  return [
    h("p", {}, `${intervalNote} Seeds: ${seeds}. ${expertNote}`),
    createTable(
      ["", ...methods.map(({ name }) => name)],
      [
        ...createSection(`Final evaluation: each run's best version alone, on ${episodes}`, false),
        ...createSection("Training", true),
      ],
    ),
    ...definitions,
  ];
}

function createCharts({ methods, charts }: Report): HTMLElement[] {
  const methodNames = methods.map(({ name }) => name);
  const figures = charts.map((spec) => {
    if (!("series" in spec)) return createHeatMap(spec);
    // A method has the same color in every chart, even if another method has no data there.
    const series = spec.series.map((item, i) => {
      const methodIndex = methodNames.indexOf(item.name);
      return { ...item, colorIndex: methodIndex < 0 ? i : methodIndex };
    });
    return new LineChart({ ...spec, series }).element;
  });
  const episodes = formatCount(methods[0].config.evaluation?.version_episodes ?? 0, "episode");
  return [
    h("h2", {}, "Charts"),
    createHint(
      `The learning curves evaluate every version on ${episodes}, and times include these evaluations. A thick line is a method's mean, a thin line is one seed, and a band is the same kind of interval as in the table.`,
    ),
    h("div", { className: "charts" }, ...figures),
  ];
}

/** A JSON replacer that keeps every element of a list, but only the non-default fields of a message. */
function omitUnsetFields(this: unknown, _key: string, value: unknown): unknown {
  return value || Array.isArray(this) ? value : undefined;
}

/** Returns the settings under `key` that have a value, with keys in the syntax of `--set`. */
function flattenSettings(value: unknown, key = ""): [key: string, value: string][] {
  if (value === null || value === "") return [];
  if (Array.isArray(value))
    return value.length > 0 ? [[key, JSON.stringify(value, omitUnsetFields)]] : [];
  if (typeof value !== "object") return [[key, `${value}`]];
  return Object.entries(value).flatMap(([name, child]) =>
    flattenSettings(child, key ? `${key}.${name}` : name),
  );
}

function createConfig({ methods }: Report): HTMLElement[] {
  const settings = methods.flatMap(({ name, config }) =>
    flattenSettings(config).map(([key, value]) => ({ method: name, key, value })),
  );
  const rows = [...Map.groupBy(settings, ({ key }) => key)]
    .filter(([key]) => !RUN_IDENTITY_KEYS.includes(key))
    .map(([key, entries]) => {
      const values = [...Map.groupBy(entries, ({ value }) => value)].map(([value, group]) =>
        group.length === methods.length
          ? value
          : `${value} (${group.map(({ method }) => method).join(", ")})`,
      );
      return h("li", {}, `${key}: ${values.join("; ")}`);
    });
  return [
    h("h2", {}, "Config"),
    createHint("With the defaults filled in. A value that only some methods use names them."),
    h("ul", { className: "settings" }, ...rows),
  ];
}

const report: Report = JSON.parse(getElement("#data").textContent);
const taskName = report.methods[0].config.task?.name;
getElement("main").append(
  h("h1", {}, taskName ? `Methods compared: ${taskName}` : "Methods compared"),
  ...createSummary(report),
  ...createCharts(report),
  ...createConfig(report),
);
