"use strict";
const REFRESH_MS = 3000;
const TIMEOUT_MS = 20000;
let answeredAt = new Date();

function filter() {
  const wanted = document.getElementById("filter")?.value.trim().toLowerCase() ?? "";
  document.body.classList.toggle("filtered", wanted !== "");
  // A shape's row is searched by its own text, which keeps the page small.
  for (const row of document.querySelectorAll("[data-task]")) {
    row.hidden = !(row.dataset.task || row.textContent.toLowerCase()).includes(wanted);
  }
  for (const row of document.querySelectorAll(".folded")) {
    if (row.nextElementSibling.querySelector("[data-task]:not([hidden])")) row.hidden = false;
  }
}

// Swaps in a newer page, and keeps what the reader has typed, opened and scrolled to.
function replace(fresh) {
  const kept = [...document.querySelectorAll("main [id]")].map(({ id, value, open, scrollTop }) => ({ id, value, open, scrollTop }));
  const focused = document.activeElement?.id;
  answeredAt = new Date();
  fresh.dataset.refreshed = answeredAt.toISOString();
  document.querySelector("main").replaceWith(fresh);
  for (const { id, ...state } of kept) Object.assign(document.getElementById(id) ?? {}, state);
  filter();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// Whatever was at work when the scheduler last answered may have stopped since.
function showOutage(response) {
  const problem = response && !response.ok ? `answers with error ${response.status}` : "does not answer";
  document.getElementById("offline").textContent = `The scheduler ${problem}. This page is from ${answeredAt.toLocaleString()}.`;
  for (const badge of document.querySelectorAll(".badge:is(.running, .active, .draining, .busy, .idle)")) {
    Object.assign(badge, { className: "badge unknown", textContent: "unknown" });
  }
}

async function refresh() {
  if (!document.hidden) {
    // A frozen scheduler accepts the connection and never answers.
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(location.origin + location.pathname, { signal }).catch(() => null);
    const text = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    document.getElementById("offline").hidden = fresh !== null;
    if (!fresh) showOutage(response);
    // Text that is being selected, such as a configuration, must not vanish.
    else if (getSelection().isCollapsed) replace(fresh);
  }
  setTimeout(refresh, REFRESH_MS);
}

document.addEventListener("input", filter);
if ("live" in document.body.dataset) setTimeout(refresh, REFRESH_MS);
