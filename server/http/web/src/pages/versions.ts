// The list of a run's policy versions, with promotion, rollback and download.

import { callApi, decodeBase64, type RunStatus, requireField, type Version } from "../api";
import { type Child, createHint, createPlaceholder, createTable, h, patchChildren } from "../dom";
import { formatNumber, formatScore, formatSuccess, MISSING_VALUE } from "../format";
import type { Page } from "../page";

const HEADERS = [
  "Version",
  "Aliases",
  "Labels",
  "Loss",
  "Own loss",
  "Return",
  "Success",
  "τ",
  "Actions",
];
const EMPTY_TEXT = "No versions yet. The first is trained once the run has labels.";
const PROMOTION_HINT =
  "Promoting a version moves the alias stable. Workers that follow stable switch to it.";
const RETURN_HINT =
  "Return is that of the policy alone. Evaluation costs steps, so only some versions have one.";
const DOWNLOAD_URL_LIFETIME_MS = 60_000;

async function downloadPolicy(page: Page, version: number): Promise<void> {
  const chunks = await callApi("GetPolicy", { run: page.runRequest, version: `${version}` });
  const href = URL.createObjectURL(new Blob(chunks.map(({ data }) => decodeBase64(data))));
  h("a", { href, download: `${page.runName}-${version}.onnx` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
}

function formatReturn({ number, selection }: Version, { best, evaluation }: RunStatus): string {
  if (number === best && evaluation) return `${formatScore(evaluation)} (final)`;
  return selection ? formatScore(selection) : MISSING_VALUE;
}

export function renderVersions(page: Page): void {
  const list = h("div", {}, createPlaceholder("Loading…"));
  const rollbackButton = page.createButton("Roll back", () => promoteVersion("previous"), {
    ariaLabel: "Roll stable back",
  });
  rollbackButton.disabled = true;
  let isAdmin = false;
  let versions: Version[] = [];
  /** The status for which `versions` was fetched. */
  let fetchedStatusJson = "";
  let displayedVersions: Version[] = [];

  async function promoteVersion(version: string): Promise<void> {
    await callApi("Promote", { run: page.runRequest, version });
    await refreshList();
  }

  function createRow(version: Version, status: RunStatus): Child[] {
    const { number, labels, loss, own_loss, thresholds } = version;
    return [
      `${number}`,
      version.aliases.join(", "),
      ...[labels, loss, own_loss].map(formatNumber),
      formatReturn(version, status),
      formatSuccess((number === status.best && status.evaluation) || version.selection),
      formatNumber(thresholds?.tau),
      h(
        "span",
        {},
        ...(isAdmin
          ? [
              page.createButton("Promote", () => promoteVersion(`${number}`), {
                ariaLabel: `Promote version ${number}`,
              }),
            ]
          : []),
        page.createButton("Download", () => downloadPolicy(page, number), {
          ariaLabel: `Download version ${number}`,
        }),
      ),
    ];
  }

  async function refreshList(): Promise<void> {
    const status = requireField(await callApi("GetRun", page.runRequest), "status");
    isAdmin = (await page.getRole()) === "admin";
    rollbackButton.hidden = !isAdmin;
    // The list can be long, and changes only together with the status.
    const statusJson = JSON.stringify({ ...status, seconds: 0 });
    if (statusJson !== fetchedStatusJson) {
      ({ versions } = await callApi("ListVersions", page.runRequest));
      fetchedStatusJson = statusJson;
    }
    const versionsByNumber = new Map(versions.map((version) => [version.number, version]));
    // While the pointer or focus is in the list, rows are updated but not added or removed, so that
    // a click cannot promote the wrong version.
    const isFrozen = list.matches(":hover, :focus-within") && displayedVersions.length > 0;
    displayedVersions = isFrozen
      ? displayedVersions.map((old) => versionsByNumber.get(old.number) ?? old)
      : versions.filter((version) => !version.pruned);
    rollbackButton.disabled = status.stable === 0;
    const rows = displayedVersions.toReversed().map((version) => createRow(version, status));
    patchChildren(list, [createTable(HEADERS, rows, EMPTY_TEXT)]);
  }

  const hint = h("span", { className: "hint" }, PROMOTION_HINT);
  page.setContent(
    page.runName,
    h("div", { className: "row" }, rollbackButton, hint),
    createHint(RETURN_HINT),
    list,
  );
  page.startPolling(1000, refreshList);
}
