// Real gateways and a real Chromium, for the page tests. They run the binary that `cargo test` builds.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const BINARY = resolve(
  process.env.HUBLINE_BINARY ?? `${process.env.CARGO_TARGET_DIR ?? "target"}/debug/hubline`,
);
export const [HERE, NORTH, SOUTH] = ["HUB-FRA-01", "HUB-BER-01", "HUB-MUC-01"];
export const GS = "\x1d";
const PATIENCE_MS = 30_000;

/** An S10 number, with its check digit. */
export function number(serial) {
  const digits = String(47_310_000 + serial);
  const rest = 11 - ([8, 6, 4, 2, 3, 5, 9, 7].reduce((sum, weight, index) => sum + weight * digits[index], 0) % 11);
  return `CP${digits}${{ 10: 0, 11: 5 }[rest] ?? rest}DE`;
}

export const numbers = (from, count) => Array.from({ length: count }, (_, index) => number(from + index));

export function shipments(byDestination) {
  const rows = Object.entries(byDestination).flatMap(([hub, parcels]) =>
    parcels.map((parcel) => `${parcel},HUB-CGN-01,${hub},standard,60311,1.25\n`),
  );
  return `tracking_number,origin_hub,destination_hub,service_type,postcode,weight_kg\n${rows.join("")}`;
}

export async function eventually(expected, look) {
  const giveUpAt = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return assert.deepEqual(await look(), expected);
    } catch (problem) {
      if (Date.now() > giveUpAt) throw problem;
      await sleep(100);
    }
  }
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

class Program {
  constructor(context, kind, port, config) {
    Object.assign(this, { kind, url: `http://127.0.0.1:${port}`, folder: mkdtempSync(join(tmpdir(), "hubline-")) });
    this.write(kind === "cloud" ? "cloud.toml" : "hub.toml", config);
    context.after(async () => {
      await this.kill();
      rmSync(this.folder, { recursive: true });
    });
  }

  write(name, text) {
    writeFileSync(join(this.folder, name), text);
    return join(this.folder, name);
  }

  run(...words) {
    return execFileSync(BINARY, [this.kind, ...words], {
      cwd: this.folder,
      encoding: "utf8",
      maxBuffer: 1 << 28,
    }).trim();
  }

  json(...words) {
    return this.run(...words, "--json")
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  }

  import(kind, text) {
    this.run("import", kind, this.write(`${kind}.csv`, text));
  }

  async start() {
    this.process = spawn(BINARY, [this.kind, "run"], {
      cwd: this.folder,
      stdio: ["ignore", "ignore", "inherit"],
      env: { ...process.env, HUBLINE_LOG: "error" },
    });
    await eventually(200, async () => (await fetch(`${this.url}/healthz`)).status);
    return this;
  }

  async kill() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }
}

export async function startCloud(context) {
  const [port] = await freePorts(1);
  return new Program(context, "cloud", port, `listen = "127.0.0.1:${port}"\n`).start();
}

/** It has the text scanners `inbound` and `sorter`, and a plan with a chute for each hub. */
export async function startHub(context, { cloud, more = "" } = {}) {
  const [port, ...ports] = await freePorts(3);
  const scanners = [
    ["inbound", "arrive"],
    ["sorter", "sort"],
  ].map(
    ([id, role], index) =>
      `[[scanner]]\nid = "${id}"\nrole = "${role}"\ndriver = "text"\nlisten = "127.0.0.1:${ports[index]}"\nreply = "{chute}\\n"\n`,
  );
  const config = `hub = "${HERE}"\ntime_zone = "Asia/Kolkata"\n[web]\nlisten = "127.0.0.1:${port}"\n${scanners.join("")}${more}`;
  const hub = new Program(context, "gateway", port, config + (cloud ? `[cloud]\nurl = "${cloud.url}"\n` : ""));
  if (cloud) hub.run("enroll", cloud.run("hub", "add", HERE));
  hub.import("sort-plan", `destination_hub,chute\n${NORTH},DOCK-1\n${SOUTH},DOCK-2\n${HERE},VAN-1\n`);
  return Object.assign(await hub.start(), {
    /** Returns the chutes. */
    async belt(scanner, codes) {
      const socket = connect(ports[scanner === "inbound" ? 0 : 1], "127.0.0.1");
      socket.write(codes.map((code) => `${code}\r\n`).join(""));
      let replies = "";
      for await (const bytes of socket) if ((replies += bytes).split("\n").length > codes.length) break;
      return replies.trim().split("\n");
    },
    events: (type) => hub.json("events").filter((event) => event.event_type === type),
  });
}

export async function startBrowser(context) {
  const browser = await chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
  context.after(() => browser.close());
  return browser;
}

/** A browser of someone's own. Script errors and breaches of the content policy are gathered in `errors`. */
export async function person(browser, url, options = {}) {
  const page = await (await browser.newContext({ baseURL: url, ...options })).newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on(
    "console",
    (message) =>
      message.type() === "error" && !message.text().startsWith("Failed to load") && errors.push(message.text()),
  );
  page.on("dialog", (dialog) =>
    dialog.type() === "confirm" ? dialog.accept() : errors.push(dialog.message()) && dialog.dismiss(),
  );
  const shows = (selector, hasText) => page.locator(selector, { hasText }).filter({ visible: true }).first().waitFor();

  /** Fills in the form that has this button, and presses it. */
  async function attempt(button, fields = {}, within = page) {
    const form = within.locator("form", { has: page.getByRole("button", { name: button, exact: true }) }).first();
    for (const [name, value] of Object.entries(fields)) {
      const field = form.locator(`[name="${name}"]`);
      if (typeof value !== "string") await field.setInputFiles(value);
      else if (await field.evaluate((element) => element.tagName === "SELECT")) await field.selectOption(value);
      else await field.fill(value);
    }
    await form.getByRole("button", { name: button, exact: true }).click();
  }

  const submit = (...form) => Promise.all([page.waitForEvent("load"), attempt(...form)]);

  /** As a gun types it. */
  async function gun(...codes) {
    for (const code of codes) {
      for (const [index, part] of code.split(GS).entries()) {
        if (index > 0) await page.keyboard.press("Control+]");
        await page.keyboard.type(part);
      }
      await page.keyboard.press("Enter");
    }
  }

  /** Waits for the station's screen to have this mood and text. */
  const answers = (mood, text) => shows(`[data-mood="${mood}"] #screen`, text);
  return Object.assign(page, { errors, shows, attempt, submit, gun, answers });
}

export async function signedIn(browser, hub, role, options) {
  const [page, name] = [await person(browser, hub.url, options), `${role}-${hub.json("account", "list").length + 1}`];
  const password = hub.run("account", "add", name, "--role", role);
  await page.goto("/login");
  await page.locator("[name=name]").fill(name);
  await page.locator("[name=password]").fill(password);
  await Promise.all([page.waitForURL("/"), page.keyboard.press("Enter")]);
  return page;
}

/** An operator at a station, with a job chosen. */
export async function atStation(browser, hub, job, options) {
  const [page, name] = [await person(browser, hub.url, options), `operator-${hub.json("account", "list").length + 1}`];
  hub.run("account", "add", name, "--role", "operator");
  const badge = hub.run("account", "badge", name);
  await page.goto("/station");
  await page.gun(badge);
  await page.shows("#operator", name);
  await page.gun(`HLC${job}`);
  return Object.assign(page, { name, badge });
}
