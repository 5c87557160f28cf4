// Keeps the board live, and says so when it is not.

const SILENCE_LIMIT_MS = 3000;

const live = /** @type {HTMLElement} */ (document.getElementById("live"));
const lost = /** @type {HTMLElement} */ (document.getElementById("lost"));

/** @param {boolean} isLost */
function showLost(isLost) {
  lost.hidden = !isLost;
  live.classList.toggle("old", isLost);
}

function follow() {
  const source = new EventSource("/live");
  // A gateway that loses power sends no error, so silence counts as one.
  const giveUp = () => {
    showLost(true);
    source.close();
    follow();
  };
  let silence = setTimeout(giveUp, SILENCE_LIMIT_MS);
  source.addEventListener("message", (/** @type {MessageEvent<string>} */ message) => {
    live.innerHTML = message.data;
    showLost(false);
    clearTimeout(silence);
    silence = setTimeout(giveUp, SILENCE_LIMIT_MS);
  });
}

for (const button of document.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    fetch(button.dataset.post ?? "", { method: "POST" }).catch(() => showLost(true));
  });
}

follow();
