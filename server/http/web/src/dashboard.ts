// The entry point of the dashboard: renders the page that the URL fragment selects.

import { clearToken, hasToken, storeToken } from "./api";
import { getElement, h } from "./dom";
import { Page } from "./page";
import { renderEpisodes } from "./pages/episodes";
import { renderLiveView } from "./pages/live";
import { renderOverview } from "./pages/overview";
import { renderReplay } from "./pages/replay";
import { renderRuns } from "./pages/runs";
import { renderVersions } from "./pages/versions";
import { renderWorkers } from "./pages/workers";
import { startRunNotice, storePolicyPath } from "./run-notice";

type Renderer = (page: Page) => void;

const TABS = new Map<string, Renderer>([
  ["overview", renderOverview],
  ["workers", renderWorkers],
  ["versions", renderVersions],
  ["episodes", renderEpisodes],
]);

/** Returns the tab to highlight, and the function that renders the page. */
function resolveRoute(parameters: URLSearchParams): [tab: string | null, render: Renderer] {
  if (!parameters.has("run")) return [null, renderRuns];
  if (parameters.has("worker")) return ["workers", renderLiveView];
  if (parameters.has("episode")) return ["episodes", renderReplay];
  const tab = parameters.get("tab") ?? "overview";
  return [tab, TABS.get(tab) ?? renderOverview];
}

/** The URL parameters that belong to the browser tab rather than to one page. */
const SESSION_PARAMETERS = { token: storeToken, policy: storePolicyPath };

/** Moves SESSION_PARAMETERS to session storage, so that they do not stay in the address bar. */
function consumeSessionParameters(parameters: URLSearchParams): void {
  for (const [name, storeValue] of Object.entries(SESSION_PARAMETERS)) {
    const value = parameters.get(name);
    if (!value) continue;
    storeValue(value);
    parameters.delete(name);
    history.replaceState(null, "", parameters.size > 0 ? `#${parameters}` : location.pathname);
  }
}

let currentPage: Page | undefined;

function renderCurrentRoute(): void {
  const parameters = new URLSearchParams(location.hash.slice(1));
  consumeSessionParameters(parameters);
  getElement("#sign-out").hidden = !hasToken();
  currentPage?.close();
  const page = new Page(parameters);
  currentPage = page;
  const [activeTab, render] = resolveRoute(parameters);
  const tabLinks = [...TABS.keys()].map((tab) =>
    h(
      "a",
      { href: page.makeRunUrl({ tab }), ariaCurrent: tab === activeTab ? "page" : null },
      tab.charAt(0).toUpperCase() + tab.slice(1),
    ),
  );
  getElement("nav").replaceChildren(...(activeTab === null ? [] : tabLinks));
  if (activeTab !== null) startRunNotice(page);
  render(page);
}

getElement("#sign-out").onclick = () => {
  clearToken();
  // Reloading also discards what the page has read with the token.
  location.reload();
};
addEventListener("hashchange", renderCurrentRoute);
renderCurrentRoute();
