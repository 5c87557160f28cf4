// A keyboard-wedge gun types its scans. This takes the keys wherever the focus is, and makes scans of them again.

export const GS = "\x1d";
const [EOT, FS, RS] = ["\x04", "\x1c", "\x1e"];
/** Nobody types this many keys this fast. */
const GUN_KEYS = 4;
const GUN_MS_A_KEY = 50;
/** It ends the scan of a gun that has no suffix, and parts a scan from stray keys before it. */
const PAUSE_MS = 400;
/** For the second key of CR LF. */
const SUFFIX_MS = 150;

/** @type {Record<string, string | undefined>} */
const WITH_CONTROL = {
  "]": GS,
  BracketRight: GS,
  "^": RS,
  Digit6: RS,
  "\\": FS,
  Backslash: FS,
  KeyD: EOT,
  KeyJ: "\n",
  KeyM: "\n",
};
/** @type {Record<string, string | undefined>} What a US keyboard has, without and with Shift, where a Russian one has letters. */
const SIGNS = {
  BracketLeft: "[{",
  BracketRight: "]}",
  Semicolon: ";:",
  Quote: "'\"",
  Comma: ",<",
  Period: ".>",
  Backquote: "`~",
};

/**
 * A gun sends the places of keys, so under a Russian layout its letters come out Cyrillic.
 * @param {KeyboardEvent} event
 */
export function characterOf(event) {
  const { key, code } = event;
  if (event.ctrlKey && !event.getModifierState("AltGraph")) return WITH_CONTROL[key] ?? WITH_CONTROL[code];
  if (key === "Enter") return "\n";
  if (key.length > 1 || event.metaKey || (event.altKey && !event.ctrlKey)) return undefined;
  if (!/\p{Script=Cyrillic}/u.test(key)) return key;
  const letter = code.match(/^Key(.)$/)?.[1];
  return (key === key.toUpperCase() ? letter : letter?.toLowerCase()) ?? SIGNS[code]?.[Number(event.shiftKey)] ?? key;
}

/**
 * @param {HTMLInputElement} field It shows the keys so far, and takes what a person types or pastes.
 * @param {(code: string) => void} onCode
 * @param {(target: Element) => boolean} leavesAlone
 */
export function listenToGun(field, onCode, leavesAlone = () => false) {
  /** The keys since the last pause. */
  let run = { text: "", beganAt: 0 };
  let [lastKeyAt, endedAt, pause, altCode] = [-Infinity, -Infinity, 0, ""];
  const isGun = () => run.text.length >= GUN_KEYS && lastKeyAt - run.beganAt < GUN_MS_A_KEY * run.text.length;

  function end() {
    const code = isGun() ? run.text : field.value;
    clearTimeout(pause);
    [field.value, run] = ["", { text: "", beganAt: 0 }];
    if (code.trim()) onCode(code);
  }

  /**
   * @param {string} character
   * @param {number} at
   */
  function add(character, at) {
    if (at - lastKeyAt > PAUSE_MS && isGun()) end();
    if (at - lastKeyAt > PAUSE_MS || !run.text) run = { text: "", beganAt: at };
    [run.text, lastKeyAt] = [run.text + character, at];
    if (document.activeElement === field)
      field.setRangeText(character, field.selectionStart ?? 0, field.selectionEnd ?? 0, "end");
    else field.value += character;
    clearTimeout(pause);
    pause = setTimeout(() => isGun() && end(), PAUSE_MS);
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {boolean} Whether the key was ours. Others move the focus and press buttons as usual.
   */
  function take(event) {
    const at = event.timeStamp;
    const [isUnderWay, isSuffix] = [run.text !== "" && at - lastKeyAt < SUFFIX_MS, at - endedAt < SUFFIX_MS];
    if (event.altKey && /^Numpad\d$/.test(event.code)) return Boolean((altCode += event.code.slice(-1)));
    const character = event.key === "Tab" && (isUnderWay || isSuffix) ? "\n" : characterOf(event);
    if (event.key === "Backspace") {
      run.text = "";
      if (document.activeElement !== field) field.value = field.value.slice(0, -1);
    }
    if (character === undefined || (character === " " && !field.value)) return false;
    if (character !== "\n") {
      if (!event.repeat) add(character, at);
      return true;
    }
    // A 2D label may hold line ends, and has an end mark of its own.
    if (isUnderWay && run.text.includes(`[)>${RS}`) && !run.text.includes(EOT)) {
      add("\r", at);
      return true;
    }
    const isForAButton =
      !isUnderWay && event.target !== field && /** @type {Element} */ (event.target).matches("a, button, summary");
    if (!field.value || (isForAButton && !isGun())) return isSuffix;
    endedAt = at;
    end();
    return true;
  }

  addEventListener(
    "keydown",
    (event) => !leavesAlone(/** @type {Element} */ (event.target)) && take(event) && event.preventDefault(),
    true,
  );
  addEventListener("keyup", (event) => {
    if (event.key !== "Alt" || !altCode) return;
    event.preventDefault();
    add(String.fromCharCode(Number(altCode)), event.timeStamp);
    altCode = "";
  });
  // A phone's own keyboard, or a paste.
  field.addEventListener("input", () => (run.text = ""));
  field.form?.addEventListener("submit", (event) => {
    event.preventDefault();
    end();
  });
}
