// The server renders every view. This script fetches the current one again and again, patches the
// page with it, and posts what the buttons ask for.

const POLL_MS = 2000;
const ANSWER_MS = 15000;
const SETTLE_MS = 1000; // A button that has just appeared, moved or changed takes no click.
const GONE_MS = 10000; // The least time for which a row that is gone keeps its place.
const NOTICE_MS = 10000;
const MOST_ROWS = 200;

const byId = (id) => document.getElementById(id);
const buttons = () => [...document.querySelectorAll("button[data-action]")];
const settling = new WeakMap(); // each button's timer
const goneSince = new WeakMap();
let shownRoute, pollTimer, noticeTimer;
let latestRefresh = 0;

// The secret moves to this tab's storage, so that a reload works and the address bar is safe to show.
function takeSecret() {
  const secret = location.hash.match(/^#secret=(\w+)/)?.[1];
  if (!secret) return;
  sessionStorage.setItem("secret", secret);
  history.replaceState(null, "", "#/held");
}

async function ask(method, path) {
  const response = await fetch(path, {
    method,
    headers: { "Guard402-Console": sessionStorage.getItem("secret") ?? "" },
    signal: AbortSignal.timeout(ANSWER_MS),
  });
  return { ok: response.ok, status: response.status, text: await response.text() };
}

async function refresh() {
  clearTimeout(pollTimer);
  const turn = ++latestRefresh;
  const began = performance.now();
  const route = location.hash.match(/^#\/([a-z]+(\?.*)?)$/)?.[1] ?? "held";
  const answer = await ask("GET", `/views/${route}`).catch(() => null);
  if (turn !== latestRefresh) return;
  // The gateway may share the server's process, so a slow view is asked for less often.
  const pause = answer?.ok ? Math.max(POLL_MS, 10 * (performance.now() - began)) : POLL_MS;
  pollTimer = setTimeout(refresh, pause);
  if (answer?.ok) show(route, answer.text);
  showProblem(problemWith(answer));
}

function problemWith(answer) {
  if (!answer) return "The console has lost its server, so this page may be out of date. Trying again…";
  if (answer.status === 401) return "Open the whole address that guard402 printed. It holds a secret, which is new at each start.";
  return answer.ok ? "" : answer.text;
}

function showProblem(text) {
  if (byId("problem").textContent !== text) byId("problem").textContent = text;
  document.body.classList.toggle("stale", text !== "");
}

function notify(text, ok) {
  const notice = byId("notice");
  notice.textContent = text;
  notice.classList.toggle("failed", !ok);
  clearTimeout(noticeTimer);
  if (ok) noticeTimer = setTimeout(() => notice.replaceChildren(), NOTICE_MS);
}

function show(route, html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const isNewRoute = route !== shownRoute;
  const isNewView = route.split("?")[0] !== shownRoute?.split("?")[0];
  const before = new Map(buttons().map((button) => [button, placeOf(button)]));
  if (isNewView) byId("view").replaceChildren();
  if (isNewRoute) document.querySelector("[data-steady]")?.replaceChildren();
  for (const part of [...fresh.body.children]) patch(byId(part.id), part);
  if (isNewRoute) scrollTo(0, 0);
  if (isNewRoute && shownRoute && document.activeElement === document.body) byId("view").focus({ preventScroll: true });
  for (const button of buttons()) {
    if (before.get(button) !== placeOf(button)) settle(button);
  }
  document.title = fresh.title;
  shownRoute = route;
}

function placeOf(button) {
  const { x, y } = button.getBoundingClientRect();
  return `${Math.round(x)} ${Math.round(y)} ${button.dataset.action}`;
}

function settle(button) {
  clearTimeout(settling.get(button));
  button.ariaDisabled = "urgent" in button.dataset ? null : "true";
  settling.set(button, setTimeout(() => (button.ariaDisabled = null), SETTLE_MS));
}

// Changes `node` in place until it equals `fresh`, which keeps focus, scroll and selection.
function patch(node, fresh) {
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id) return node.replaceWith(fresh);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "aria-disabled" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if ("steady" in node.dataset) return patchSteadily(node, fresh);
  const [children, wanted] = [[...node.childNodes], [...fresh.childNodes]];
  wanted.forEach((child, index) => (children[index] ? patch(children[index], child) : node.append(child)));
  children.slice(wanted.length).forEach((child) => child.remove());
}

// In a list with buttons, no row takes another's place while someone may be reaching for it. New
// rows go to the end, and one that is gone stays, greyed out.
function patchSteadily(list, fresh) {
  const wanted = new Map([...fresh.children].map((row) => [row.id, row]));
  const isInUse = !document.hidden && list.children.length < MOST_ROWS && list.matches(":hover");
  for (const row of [...list.children]) {
    if (wanted.has(row.id)) {
      goneSince.delete(row);
      patch(row, wanted.get(row.id));
      wanted.delete(row.id);
    } else if (!goneSince.has(row)) {
      goneSince.set(row, performance.now());
      row.dataset.gone ??= "No longer listed";
    } else if (!isInUse && performance.now() - goneSince.get(row) > GONE_MS) {
      row.remove();
    }
  }
  list.append(...wanted.values());
}

async function act(button) {
  const row = button.closest("[data-steady] > *");
  const { action, done } = button.dataset;
  settle(button);
  const answer = await ask("POST", action).catch(() => null);
  notify(answer?.text ?? "No answer came from the server, so that may not have been done.", answer?.ok);
  if (answer?.ok && done) row.dataset.gone = done;
  refresh();
}

addEventListener("click", (event) => {
  if (event.target.id === "notice" && getSelection().isCollapsed) event.target.replaceChildren();
  const button = event.target.closest("button[data-action]");
  const isRepeat = event.detail > 1; // The second click of two would undo a freeze.
  if (button && !button.ariaDisabled && !button.closest("[data-gone]") && !isRepeat) act(button);
});
addEventListener("keydown", (event) => {
  // So would Enter, if it is held down.
  if (event.repeat && event.key === "Enter") event.preventDefault();
});
addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = `${event.target.dataset.route}?${new URLSearchParams(new FormData(event.target))}`;
});
addEventListener("hashchange", () => {
  takeSecret();
  refresh();
});
addEventListener("visibilitychange", () => document.hidden || refresh());
takeSecret();
refresh();
