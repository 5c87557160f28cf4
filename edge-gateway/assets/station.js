// The scan station: what the gun's codes mean, and what the screen shows.

import { post, randomId } from "/assets/post.js";
import { listenToGun } from "/assets/wedge.js";
import { play } from "./sounds.js";
import { MAX_WAITING, Queue } from "./station-queue.js";

/** @typedef {import("./station-queue.js").Screen} Screen */

/** The next good scan of a burst must not wipe a refusal away before it is seen. */
const BAD_NEWS_MS = 1500;
const BAD_NEWS = ["doubt", "stop", "hold"];
/** A gun may read one card twice, and that must not send a trailer off. */
const SECOND_THOUGHT_MS = 700;
/** By then the parcel may have left the operator's hands. */
const LATE_MS = 2000;
const HISTORY_ROWS = 8;
const SIGN_OUT_TIMEOUT_MS = 4000;

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const words = (/** @type {string} */ id) => part(`#words [data-id="${id}"]`).textContent ?? "";
const jobButtons = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-job]"))];

/** @type {import("./station-queue.js").Work} */
let work = JSON.parse(sessionStorage.getItem("work") ?? "null") ?? { job: null, id: randomId(), container: null };
let [isStuck, lastStuckAt, askedToCloseAt, heldUntil, heldBack] = [false, 0, Infinity, 0, 0];
/** @type {Screen[]} Bad news that came too late to be acted on. It stays until that parcel is scanned again, or it is seen. */
let missed = JSON.parse(localStorage.getItem("missed") ?? "[]");

const queue = new Queue(part("#operator").textContent !== "", {
  answered(task, answer) {
    if (task.work.id === work.id) work.container = answer.container;
    part("#operator").textContent = answer.operator;
    const hasMovedOn =
      isStuck || task.madeAt <= lastStuckAt || Date.now() - task.madeAt > LATE_MS || queue.tasks.length > 0;
    setMissed([
      ...missed.filter(({ number }) => !number || number !== answer.number),
      ...(hasMovedOn && BAD_NEWS.includes(answer.mood) ? [answer] : []),
    ]);
    tell(answer);
  },
  refused(problem, isKept) {
    if (!queue.isSignedIn) part("#operator").textContent = "";
    tell({ mood: "stop", headline: problem, notes: [words(isKept ? "scan-kept" : "scan-dropped")] });
  },
  moved(isStuckNow) {
    if (isStuckNow && !isStuck) sayNotSent();
    if (isStuck) lastStuckAt = Date.now();
    isStuck = isStuckNow;
    drawFrame();
  },
});

/** All but the answer itself. */
function drawFrame() {
  sessionStorage.setItem("work", JSON.stringify(work));
  const { job, container } = work;
  part("#jobs").hidden = !queue.isSignedIn || job !== null;
  part("#job").hidden = !queue.isSignedIn || job === null;
  part("#job span").textContent = job && part(`[data-job="${job}"] b`).textContent;
  part("#container").hidden = !queue.isSignedIn || container === null;
  part("#container b").textContent = container?.name ?? "";
  part("#container span").textContent = container?.destination
    ? `${job === "unload" ? "" : `→ ${container.destination} · `}${container.items}`
    : words("new");
  part("#waiting").hidden = queue.tasks.length === 0 || (queue.isSignedIn && !isStuck);
  part("#waiting span").textContent = `${words("waiting")} ${queue.tasks.length}`;
}

/** @param {string} name */
function symbol(name) {
  const icon = /** @type {SVGElement} */ (part("#screen .icon").cloneNode(true));
  icon.firstElementChild?.setAttribute("href", `#icon-${name}`);
  return icon;
}

/**
 * @param {string} tag
 * @param {string | null | undefined} text
 */
function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text ?? "" });
}

/**
 * @param {Screen} screen
 * @param {string} icon
 */
function draw({ mood, headline, place, number, notes }, icon = mood) {
  clearTimeout(heldBack);
  document.body.dataset.mood = mood;
  part("#screen .icon").replaceWith(symbol(icon));
  part("#headline").textContent = headline;
  part("#place").textContent = place ?? "";
  part("#place").style.setProperty("--letters", String(place?.length ?? 1));
  part("#number").textContent = number ?? "";
  part("#notes").replaceChildren(...(notes ?? []).map((note) => element("p", note)));
  // So that two answers alike are seen to be two.
  if (!matchMedia("(prefers-reduced-motion)").matches) part("#screen .icon").animate({ scale: [0.5, 1] }, 150);
}

/** @param {Screen} screen */
function rowOf({ mood, number, headline, place }) {
  const row = Object.assign(element("li", ""), { className: mood });
  row.append(symbol(mood), element("b", number), element("span", [headline, place].filter(Boolean).join(" · ")));
  return row;
}

/** @param {Screen[]} screens */
function setMissed(screens) {
  missed = screens;
  part("#missed").hidden = missed.length === 0;
  part("#missed ol").replaceChildren(...missed.map(rowOf));
  if (missed.length > 0) localStorage.setItem("missed", JSON.stringify(missed));
  else localStorage.removeItem("missed");
}

/** @param {Screen} screen */
function tell(screen) {
  part("#history").prepend(rowOf(screen));
  part("#history").children[HISTORY_ROWS]?.remove();
  const [isBad, wait] = [BAD_NEWS.includes(screen.mood), heldUntil - performance.now()];
  if (isBad) heldUntil = performance.now() + BAD_NEWS_MS;
  if (isBad || wait <= 0) {
    draw(screen);
    play(screen.mood);
  } else {
    clearTimeout(heldBack);
    heldBack = setTimeout(() => {
      draw(screen);
      play(screen.mood);
    }, wait);
  }
}

function sayNotSent() {
  draw({ mood: "idle", headline: words("not-sent"), notes: [words("not-sent-advice")] });
  play("idle");
}

function prompt() {
  if (!queue.isSignedIn) draw({ mood: "ready", headline: words("scan-badge") }, "scan");
  else draw({ mood: "ready", headline: work.job ? words(`begin-${work.job}`) : "" }, work.job ?? "scan");
  drawFrame();
}

/** @param {string | null} job */
function choose(job) {
  [work, heldUntil] = [{ job, id: randomId(), container: null }, 0];
  prompt();
  if (job) play("info");
}

/** @param {string | null} code */
function send(code) {
  if (queue.tasks.length >= MAX_WAITING && queue.isSignedIn)
    return tell({ mood: "stop", headline: words("too-many-waiting") });
  queue.add(code, work);
  if (isStuck) sayNotSent();
  return drawFrame();
}

/** @param {number} askedAt When the last command was this one too. */
function finish(askedAt) {
  if (!work.job) return prompt();
  if (queue.tasks.at(-1)?.code === null) return undefined;
  // What is inside must be known before it is closed.
  if (queue.tasks.length > 0) return tell({ mood: "stop", headline: words("still-sending") });
  if (missed.length > 0) return tell({ mood: "stop", headline: words("check-first") });
  if (work.job !== "load" || performance.now() - askedAt > SECOND_THOUGHT_MS) return send(null);
  askedToCloseAt = Math.min(askedAt, performance.now());
  const { name, destination } = work.container ?? {};
  draw({
    mood: "doubt",
    headline: words("close-trailer"),
    place: destination,
    number: name,
    notes: [words("close-trailer-advice")],
  });
  return play("doubt");
}

async function signOut() {
  if (queue.tasks.length > 0) return tell({ mood: "stop", headline: words("still-sending") });
  const reply = await post("/logout", {}, SIGN_OUT_TIMEOUT_MS).catch(() => undefined);
  if (reply?.status !== 200) return tell({ mood: "stop", headline: document.body.dataset.noAnswer ?? "" });
  [queue.isSignedIn, part("#operator").textContent] = [false, ""];
  part("#history").replaceChildren();
  return choose(null);
}

/** @param {string} code A scan, or a command as its card has it. */
function obey(code) {
  const command = code
    .trim()
    .toUpperCase()
    .match(/^(?:\]..)?HLC([A-Z]+)$/)?.[1];
  const job = jobButtons
    .map((button) => button.dataset.job ?? "")
    .find((name) => name.replace("_", "").toUpperCase() === command);
  const askedAt = askedToCloseAt;
  askedToCloseAt = Infinity;
  if (job || command === "JOBS") choose(job ?? null);
  else if (command === "FINISH") finish(askedAt);
  else if (command === "SEEN") setMissed([]);
  else if (command === "SIGNOUT") signOut();
  else send(code);
}

const cardOf = (/** @type {HTMLElement | null | undefined} */ button) =>
  button?.dataset.command ?? button?.dataset.job?.replace("_", "");

document.addEventListener("click", (event) => {
  const button = /** @type {Element} */ (event.target).closest("button");
  if (cardOf(button)) obey(`HLC${cardOf(button)}`);
});

addEventListener("keydown", (event) => {
  const command =
    { F8: "SEEN", F9: "FINISH" }[event.key] ?? cardOf(jobButtons.find((_, index) => event.key === `F${index + 1}`));
  if (!command || event.ctrlKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat) obey(`HLC${command}`);
});

listenToGun(/** @type {HTMLInputElement} */ (part("#typed")), obey);
setMissed(missed);
prompt();
queue.send();
