// What every page does: forms that keep what was typed when they are refused, preferences, and a gun that searches.

import { post, writeCookie } from "./post.js";
import { GS, characterOf, listenToGun } from "./wedge.js";

const FORM_TIMEOUT_MS = 150_000;
const MAX_FILE_BYTES = 16 << 20;

/**
 * @param {HTMLFormElement} form
 * @param {string} text
 */
function showProblem(form, text) {
  form.querySelector(".problem")?.remove();
  const problem = Object.assign(document.createElement("p"), {
    className: "problem banner stop",
    role: "alert",
    textContent: text,
  });
  // What is in a live part is soon drawn over.
  const live = form.closest("#live");
  if (live?.previousElementSibling?.matches(".problem")) live.previousElementSibling.remove();
  if (live) live.before(problem);
  else form.append(problem);
  // The next scan replaces what was refused.
  if (document.activeElement instanceof HTMLInputElement) document.activeElement.select();
  problem.scrollIntoView({ block: "nearest" });
}

/** @param {string} html From our own templates. */
async function showSheet(html) {
  const sheet = Object.assign(document.createElement("dialog"), { innerHTML: html });
  document.body.append(sheet);
  sheet.ariaLabel = sheet.querySelector("h2")?.textContent ?? null;
  sheet.showModal();
  await new Promise((resolve) => sheet.addEventListener("close", resolve));
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<string | undefined>} What went wrong.
 */
async function send(form, button) {
  const fields = new FormData(form);
  const files = [...fields.values()].filter((value) => value instanceof File);
  if (files.some((file) => file.size > MAX_FILE_BYTES)) return document.body.dataset.tooLarge;
  const body =
    files.length > 0 ? fields : new URLSearchParams([...fields].map(([name, value]) => [name, String(value)]));
  const url = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  const reply = await post(url, body, FORM_TIMEOUT_MS).catch(() => undefined);
  if (reply?.status !== 200) return reply?.answer.error || document.body.dataset.noAnswer;
  const { go, notice, sheet } = reply.answer;
  if (sheet) await showSheet(sheet);
  if (notice) sessionStorage.setItem("notice", notice);
  location.assign(go ?? location.pathname + location.search);
  return undefined;
}

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy === "true" || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  const problem = await send(form, event.submitter);
  if (problem) {
    form.ariaBusy = null;
    showProblem(form, problem);
  }
});

document.addEventListener("click", (event) => {
  const wish = /** @type {Element} */ (event.target).closest("button")?.dataset ?? {};
  const root = document.documentElement.classList;
  if ("print" in wish) print();
  if (wish.post) post(wish.post, {}, FORM_TIMEOUT_MS).catch(() => {});
  if (wish.language) {
    writeCookie("hubline-language", wish.language);
    location.reload();
  }
  if ("theme" in wish) {
    const isDark =
      root.contains("dark") || (root.contains("auto") && matchMedia("(prefers-color-scheme: dark)").matches);
    const theme = isDark ? "light" : "dark";
    root.remove("auto", "light", "dark");
    root.add(theme);
    writeCookie("hubline-theme", theme);
  }
});

// A gun in a form's field: its GS stays, and its Enter does not send a form that has more to fill in.
document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (!(field instanceof HTMLInputElement) || field.type !== "text") return;
  if (characterOf(event) === GS) field.setRangeText(GS, field.selectionStart ?? 0, field.selectionEnd ?? 0, "end");
  if (event.key === "Enter" && ["parcel", "container"].includes(field.name)) {
    event.preventDefault();
    field.form?.querySelector("select")?.focus();
  }
});

// A page from the browser's history would show old figures as current.
addEventListener("pageshow", (event) => event.persisted && location.reload());

const [notice, news] = [document.getElementById("notice"), sessionStorage.getItem("notice")];
sessionStorage.removeItem("notice");
if (notice?.lastElementChild && news) {
  notice.hidden = false;
  notice.lastElementChild.textContent = news;
}

const search = /** @type {HTMLInputElement | null} */ (document.querySelector("[role=search] input"));
if (search) {
  const isForAnotherField = (/** @type {Element} */ target) =>
    target !== search && target.matches("input, select, dialog *");
  const find = async (/** @type {string} */ q) => {
    const reply = await post("/search", new URLSearchParams({ q }), FORM_TIMEOUT_MS).catch(() => undefined);
    location.assign(reply?.answer.go ?? "/search");
  };
  listenToGun(search, find, isForAnotherField);
}
