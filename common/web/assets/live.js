// Keeps `#live` current. When it cannot, it takes the figures away, so that nobody reads old ones as current.

const SILENCE_LIMIT_MS = 4000;
/** A picture that took this much longer to come than the quickest has been waiting somewhere. */
const LATE_MS = 2500;

const live = /** @type {HTMLElement} */ (document.getElementById("live"));
const lost = /** @type {HTMLElement} */ (document.getElementById("lost"));

/** @type {EventSource | undefined} */
let source;
let silence = 0;

/** @param {string} html From our own templates. */
function show(html) {
  // A click counts only if it ends on the button that it began on.
  if (live.querySelector("button:active, [aria-busy]")) return;
  const links = () => [.../** @type {NodeListOf<HTMLElement>} */ (live.querySelectorAll("a, button"))];
  const focused = links().findIndex((link) => link === document.activeElement);
  live.innerHTML = html;
  links()[focused]?.focus({ preventScroll: true });
  [live.hidden, lost.hidden] = [false, true];
}

function expectMore() {
  clearTimeout(silence);
  // A gateway that loses power sends no error, so silence counts as one.
  silence = setTimeout(() => {
    [live.hidden, lost.hidden] = [true, false];
    follow();
  }, SILENCE_LIMIT_MS);
}

function follow() {
  source?.close();
  clearTimeout(silence);
  // A browser has only six connections to a server, so a tab that nobody sees gives its own back.
  if (document.hidden) {
    live.hidden = true;
    return;
  }
  source = new EventSource(live.dataset.live ?? "");
  let quickest = Infinity;
  source.addEventListener("message", (/** @type {MessageEvent<string>} */ message) => {
    const delay = performance.now() - Number(message.lastEventId);
    quickest = Math.min(quickest, delay);
    if (delay - quickest < LATE_MS) {
      show(message.data);
      expectMore();
    }
  });
  source.addEventListener("error", () => source?.close());
  source.addEventListener("reload", () => location.reload());
  expectMore();
}

document.addEventListener("visibilitychange", follow);
follow();
