// Signs in, and keeps the view that mcpguard renders up to date. The credential stays in this tab's
// sessionStorage, which no other port or tab can read, and travels only as a header.

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @type {(parent: Element) => HTMLElement[]} */
const children = (parent) => /** @type {HTMLElement[]} */ ([...parent.children]);
const main = find("main");
const dialog = /** @type {HTMLDialogElement} */ (find("dialog"));

/** How long a button that has just appeared or moved ignores a click that was meant for something else. */
const settleMs = 600;

/** How long an answer may take before the page says that it has none. */
const patienceMs = 3000;

/** @type {(method: string, url: string, token?: string) => Promise<{ok: boolean, text: string}>} */
async function ask(method, url, token = sessionStorage.credential) {
  const response = await fetch(url, { method, credentials: "omit", headers: { Authorization: `Bearer ${token}` } });
  const text = await response.text();
  if (response.status === 401 && token === sessionStorage.credential) end(text);
  return { ok: response.ok, text };
}

/** @type {(why: string) => void} */
function end(why) {
  sessionStorage.clear();
  dialog.close();
  main.replaceChildren();
  find("#stale").hidden = find("#held").hidden = true;
  if (!find("#said").className) say("");
  document.title = "mcpguard";
  document.body.className = "ended";
  find("#why").textContent = why;
  find("#ended").hidden = false;
}

let saying = 0;
/**
 * A failure stays until the next click.
 * @type {(text: string, ok?: boolean) => void}
 */
function say(text, ok = true) {
  Object.assign(find("#said"), { textContent: text, className: ok ? "" : "failed" });
  clearTimeout(saying);
  if (ok) saying = setTimeout(() => find("#said").replaceChildren(), 3000 + 60 * text.length);
}

/**
 * Makes a node like another, and keeps its focus, its selection, what was typed and whether it is open.
 * @type {(node: ChildNode, fresh: ChildNode) => void}
 */
function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element) || node.nodeName !== fresh.nodeName ||
    node.getAttribute("data-key") !== fresh.getAttribute("data-key")) return node.replaceWith(fresh);
  for (const { name } of [...node.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const [had, wanted] = [[...node.childNodes], [...fresh.childNodes]];
  had.forEach((child, i) => (wanted[i] ? morph(child, wanted[i]) : child.remove()));
  node.append(...wanted.slice(had.length));
}

/** @type {() => Map<HTMLElement, string>} */
const places = () => new Map(children(main).flatMap((block) =>
  [.../** @type {NodeListOf<HTMLElement>} */ (block.querySelectorAll("[data-url]"))].map((button) =>
    [button, `${Math.round(button.getBoundingClientRect().top)} ${button.dataset.url}`])));

/** @type {WeakMap<HTMLElement, string>} the HTML that each block was last made from */
const sources = new WeakMap();

/**
 * Brings main up to date. The block under the pointer, or one that has the keyboard's focus and is about
 * to go, holds its place, and so does all above it. What has gone there is greyed out, not taken away.
 * @type {(view: HTMLElement, forced: boolean, acted?: Element | null) => void}
 */
function render(view, forced, acted) {
  /** @type {Map<string | undefined, HTMLElement>} */
  const fresh = new Map();
  for (const block of children(view)) {
    while (fresh.has(block.dataset.key)) block.dataset.key += "+"; // or one would hide the other
    fresh.set(block.dataset.key, block);
  }
  const old = children(main);
  const before = places();
  const held = forced ? 0 : 1 + old.findLastIndex((block) =>
    block.matches(":hover:not(.empty, .head, .still)") || !fresh.has(block.dataset.key) && block.matches(":focus-visible, :has(:focus-visible)"));
  main.style.minHeight = held ? `${main.offsetHeight}px` : ""; // or a shorter page would scroll

  /** @type {(block: HTMLElement, next: HTMLElement) => void} */
  const update = (block, next) => {
    const source = next.outerHTML;
    if (sources.get(block) !== source || block.dataset.gone) morph(block, next);
    sources.set(block, source);
  };
  const order = [...fresh.keys()];
  let passed = 0, waiting = false;
  for (const block of old.slice(0, held)) {
    const next = fresh.get(block.dataset.key);
    if (!next) {
      if (!block.matches("[data-live], .head, .group, .still")) block.dataset.gone ??= "No longer current";
      continue;
    }
    if (block === acted || block.matches("[data-live]")) update(block, next); // these keep their height
    waiting ||= sources.get(block) !== next.outerHTML || "gone" in block.dataset;
    passed = Math.max(passed, order.indexOf(block.dataset.key) + 1);
    fresh.delete(block.dataset.key);
  }
  for (const key of order.slice(0, passed)) waiting = fresh.delete(key) || waiting;

  const kept = new Map(old.slice(held).map((block) => [block.dataset.key, block]));
  for (const [key, block] of kept) if (!fresh.has(key)) block.remove();
  /** @type {Element | undefined} */
  let last = old[held - 1];
  for (const [key, next] of fresh) {
    const block = kept.get(key) ?? next;
    update(block, next);
    /** @type {Element | null} */
    const place = last ? last.nextElementSibling : main.firstElementChild;
    if (place !== block) main.insertBefore(block, place);
    last = block;
  }
  for (const [button, place] of places()) {
    if (before.get(button) !== place) button.animate({ opacity: [0.35, 0.6, 1], offset: [0, 0.9] }, { duration: settleMs, id: "settle" });
  }

  const { count } = view.dataset;
  if (find("#count").textContent !== count) Object.assign(find("#count"), { textContent: count, className: count === "0" ? "none" : "" });
  document.title = count === "0" ? "mcpguard" : `(${count}) mcpguard`;
  find("#held").hidden = !waiting;
  find("#stop").textContent = "stopped" in view.dataset ? "Stopped" : "Emergency stop";
  if ("stopped" in view.dataset) find("#alarm").hidden = true;
  for (const tab of children(find("nav"))) tab.ariaCurrent = tab.getAttribute("href") === `#/${view.dataset.tab}` ? "page" : null;
}

let turn = 0, timer = 0, awaitedSince = Infinity;
/** @type {(forced?: boolean, acted?: Element | null) => Promise<void>} */
async function refresh(forced = false, acted = null) {
  clearTimeout(timer);
  if (!sessionStorage.credential) return;
  const [mine, start] = [++turn, performance.now()];
  awaitedSince = Math.min(awaitedSince, start);
  const reply = await ask("GET", `/view/${location.hash.slice(2) || "needs"}`).catch(() => null);
  if (mine !== turn || !sessionStorage.credential) return;
  if (reply) awaitedSince = Infinity;
  if (reply?.ok) render(/** @type {HTMLElement} */ (new DOMParser().parseFromString(reply.text, "text/html").querySelector("main")), forced, acted);
  else if (reply) say(reply.text, false);
  // A view that is slow to make, from a long log, is asked for less often.
  const pause = Math.min(Math.max(1000, 10 * (performance.now() - start)), 15000);
  timer = setTimeout(refresh, document.hidden ? 5 * pause : pause);
}

let misses = 0, checking = false;
/** Notices the end of the session or of the daemon at once, however seldom the view is asked for. */
async function check() {
  if (!sessionStorage.credential) return;
  find("#stale").hidden = !misses && performance.now() - awaitedSince < patienceMs;
  if (checking) return;
  checking = true;
  misses = await ask("GET", "/alive").then(() => 0, () => misses + 1);
  checking = false;
  // Once the port has been let go of, anyone may take it.
  if (misses === 3) end("The daemon has stopped or restarted, which ends every page.");
  else if (misses) setTimeout(check, 100);
}

/** @type {(url: string) => Promise<{ok: boolean, text: string}>} */
const post = (url) => ask("POST", url).catch(() => ({ ok: false, text: "No answer came from mcpguard." }));

/** The alarm is up whenever the stop has been asked for and is not known to be on, also on a closed page. */
async function stop() {
  const alarm = (cause = "") => {
    find("#cause").textContent = cause.trim().replace(/\.?$/, ".");
    find("#alarm").hidden = false;
  };
  const late = setTimeout(alarm, 1000, "No answer has come yet");
  const { ok, text } = await post("/do/revoke?all");
  clearTimeout(late);
  if (!ok) return alarm(text);
  find("#alarm").hidden = true;
  say("The emergency stop is on");
  await refresh(true);
}

async function signOut() {
  const request = ask("POST", "/sign-out").then(() => true, () => false); // a 401 says that it had ended
  const unconfirmed = "This tab has forgotten its credential, but the sign-out is not confirmed. " +
    "The credential lapses in 30 minutes, or at once with: mcpguard daemon stop";
  end("Signing out…");
  const late = setTimeout(end, patienceMs, unconfirmed);
  end(await request ? "You have signed out." : unconfirmed);
  clearTimeout(late);
}

/** @type {(question: string) => Promise<boolean>} */
function confirmed(question) {
  find("#question").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** @type {(button: HTMLElement) => Promise<void>} */
async function press(button) {
  const { url = "", confirm } = button.dataset;
  const block = /** @type {HTMLElement | null} */ (button.closest("main > *"));
  if (block?.dataset.gone || button.getAnimations().some(({ id }) => id === "settle")) return;
  if (confirm && !(await confirmed(confirm))) return;
  const { ok, text } = await post(url);
  say(text, ok);
  if (ok && block && !/^\/do\/(revoke|restore)/.test(url)) block.dataset.gone = text.split(". ")[0];
  await refresh(block?.matches(".banner"), block);
}

document.addEventListener("click", async ({ target }) => {
  const button = /** @type {Element} */ (target).closest("button");
  if (find("#said").className) say("");
  if (!button) return;
  if (button.id === "stop") return stop();
  if (button.dataset.url) return press(button);
  if ("copy" in button.dataset) return navigator.clipboard.writeText(button.previousSibling?.textContent ?? "").then(() => say("Copied"));
  if (button.id === "yes" || button.id === "no") return dialog.close(button.id);
  if (button.id === "held") return refresh(true);
  if (button.id === "leave") return signOut();
});
main.addEventListener("submit", (event) => event.preventDefault());
main.addEventListener("input", () => {
  const fields = [...new FormData(/** @type {HTMLFormElement} */ (find("form")))].filter(([, value]) => value);
  history.replaceState(null, "", `#/activity?${new URLSearchParams(fields.map(([name, value]) => [name, String(value)]))}`);
  refresh(true);
});
document.addEventListener("visibilitychange", () => document.hidden || Promise.all([check(), refresh()]));

async function arrive() {
  const link = location.hash.slice(1);
  if (link && !link.startsWith("/")) {
    history.replaceState(null, "", "#/needs");
    // A tab that is signed in keeps its session, whatever is put in its address.
    const reply = sessionStorage.credential ? null : await ask("POST", "/sign-in", link)
      .catch(() => ({ ok: false, text: "The daemon has stopped or restarted, which ends every link." }));
    if (reply?.ok) sessionStorage.credential = reply.text;
    else if (reply) return end(reply.text);
  }
  if (!sessionStorage.credential) return end("It opens only from its link, once, and in that tab.");
  document.body.className = "";
  find("#ended").hidden = true;
  main.replaceChildren();
  await refresh(true);
}
addEventListener("hashchange", arrive);
setInterval(check, 1000);
await arrive();
export {};
