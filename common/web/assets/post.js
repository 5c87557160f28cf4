// Posts to the server, with proof that this page is its own.

const YEAR_S = 365 * 24 * 3600;

/** @param {string} name */
export function readCookie(name) {
  return document.cookie
    .split("; ")
    .find((pair) => pair.startsWith(`${name}=`))
    ?.slice(name.length + 1);
}

/**
 * @param {string} name
 * @param {string} value
 */
export function writeCookie(name, value) {
  document.cookie = `${name}=${value}; path=/; max-age=${YEAR_S}; samesite=lax`;
}

export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * Fails if no whole answer comes in time, or if it is not the gateway's: a proxy or a Wi-Fi portal may answer anything.
 * @param {string} url
 * @param {FormData | URLSearchParams | object} body Any other object goes as JSON.
 * @param {number} timeoutMs
 * @returns {Promise<{ status: number, answer: any }>}
 */
export async function post(url, body, timeoutMs) {
  const token = readCookie("hubline-csrf") || randomId();
  writeCookie("hubline-csrf", token);
  const isForm = body instanceof FormData || body instanceof URLSearchParams;
  const response = await fetch(url, {
    method: "POST",
    headers: { "X-CSRF-Token": token, ...(isForm ? {} : { "Content-Type": "application/json" }) },
    body: isForm ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(timeoutMs),
  });
  return { status: response.status, answer: await response.json() };
}
