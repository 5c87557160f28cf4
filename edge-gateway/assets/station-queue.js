// Scans on their way to the gateway: one at a time, in order, and again until there is an answer. The gateway knows a
// scan by its id, so one whose answer was lost counts once. They are kept in the browser, and outlast the tab.

import { post, randomId } from "/assets/post.js";

/**
 * @typedef {{ name: string, destination: string | null, items: number }} Container
 * @typedef {{ job: string | null, id: string, container: Container | null }} Work A job, from its choice to the next.
 * @typedef {{ mood: string, headline: string, place?: string | null, number?: string | null, notes?: string[] }} Screen
 * @typedef {Screen & { container: Container | null, operator: string }} Answer
 *
 * @typedef {object} Task
 * @property {string} id
 * @property {string | null} code `null` finishes the container.
 * @property {Work} work
 * @property {number} madeAt
 * @property {number} ordinal
 * @property {boolean} isKept Somebody was signed in. Otherwise it may be a badge, and is not stored.
 *
 * @typedef {object} Listener
 * @property {(task: Task, answer: Answer) => void} answered
 * @property {(problem: string, isKept: boolean) => void} refused
 * @property {(isStuck: boolean) => void} moved
 */

export const MAX_WAITING = 2000;
const ANSWER_TIMEOUT_MS = 4000;
const RETRY_MS = 1000;
const KEY = "scan-";
const BADGE = /HLB[0-9A-F]{16}/i;
/** Stored in a badge's place. It signs the station out, so the scans behind it wait for their owner. */
const NO_BADGE = "HLB0000000000000000";

export class Queue {
  /** @type {Task[]} */
  tasks = Object.keys(localStorage)
    .filter((key) => key.startsWith(KEY))
    .map((key) => JSON.parse(localStorage.getItem(key) ?? ""))
    .sort((a, b) => a.ordinal - b.ordinal);
  #isSending = false;

  /**
   * @param {boolean} isSignedIn
   * @param {Listener} listener
   */
  constructor(isSignedIn, listener) {
    this.isSignedIn = isSignedIn;
    this.listener = listener;
  }

  /**
   * @param {string | null} code
   * @param {Work} work
   */
  add(code, work) {
    const ordinal = Math.max(Date.now(), (this.tasks.at(-1)?.ordinal ?? 0) + 1);
    const task = { id: randomId(), code, work: { ...work }, madeAt: Date.now(), ordinal, isKept: this.isSignedIn };
    this.tasks.push(task);
    this.#keep(task);
    this.send();
  }

  /** @param {Task} task */
  #keep(task) {
    try {
      if (task.isKept)
        localStorage.setItem(
          KEY + task.id,
          JSON.stringify({ ...task, code: task.code?.replace(BADGE, NO_BADGE) ?? null }),
        );
    } catch {
      // With the storage full, it is still sent from memory.
    }
  }

  /** @param {Task} task */
  #forget(task) {
    this.tasks = this.tasks.filter((other) => other !== task);
    localStorage.removeItem(KEY + task.id);
  }

  async send() {
    if (this.#isSending) return;
    this.#isSending = true;
    // What was scanned before a session ended waits for the next badge.
    for (
      let task;
      (task = this.tasks.find(({ isKept, code }) => this.isSignedIn || !isKept || BADGE.test(code ?? "")));
    ) {
      const isStuck = !(await this.#try(task));
      this.listener.moved(isStuck);
      if (isStuck) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.#isSending = false;
  }

  /**
   * @param {Task} task
   * @returns {Promise<boolean>} Whether the gateway has had its say.
   */
  async #try(task) {
    const { id, code, work, madeAt } = task;
    const body = { id, code, job: work.job, container: work.container, waited_ms: Math.max(0, Date.now() - madeAt) };
    const reply = await post("/station/scan", body, ANSWER_TIMEOUT_MS).catch(() => undefined);
    if (!reply || reply.status >= 500 || !(reply.answer?.mood ?? reply.answer?.error)) return false;
    if (reply.status !== 200) {
      const isSignedOut = [401, 403, 429].includes(reply.status);
      const isKept = isSignedOut && task.isKept && !BADGE.test(code ?? "");
      if (!isKept) this.#forget(task);
      this.isSignedIn &&= !isSignedOut;
      this.listener.refused(reply.answer.error, isKept);
      return true;
    }
    this.isSignedIn = true;
    // A label that chose a container decides where the scans behind it go.
    for (const later of this.tasks.filter((other) => other !== task && other.work.id === work.id)) {
      const choice = (/** @type {Container | null} */ container) => `${container?.name} ${container?.destination}`;
      const isChanged = choice(later.work.container) !== choice(reply.answer.container) || !later.isKept;
      [later.work.container, later.isKept] = [reply.answer.container, true];
      if (isChanged) this.#keep(later);
    }
    this.#forget(task);
    this.listener.answered(task, reply.answer);
    return true;
  }
}
