// The demo's board in Chromium. It runs the binary that `cargo test` builds.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { chromium } from "playwright-core";

const binary = `${process.env.CARGO_TARGET_DIR ?? "target"}/debug/hubline`;

async function boardUrl(demo) {
  for await (const line of createInterface({ input: demo.stdout })) {
    const found = line.match(/HUB-FRA-01 +(http\S+)/);
    if (found) return found[1];
  }
  throw new Error("the demo ended without printing its board");
}

test("the board is live through a cut link, and says when it has lost the gateway", async (context) => {
  const demo = spawn(binary, ["demo"], { stdio: ["ignore", "pipe", "ignore"] });
  context.after(() => demo.kill());
  const url = await boardUrl(demo);
  demo.stdout.resume();
  const browser = await chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
  context.after(() => browser.close());
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ timeout: 60_000 });

  await page.goto(url);
  assert.equal(await page.textContent("h1"), "HUB-FRA-01");
  await shows("#link", "up");
  await shows("#latest tr", /inbound-1.*OK/s);

  await page.getByRole("button", { name: "Cut the link" }).click();
  await shows("#link", "down");
  await shows("#backlog", /^([2-9]\d|\d{3,})$/);

  await page.getByRole("button", { name: "Restore the link" }).click();
  await shows("#link", "up");
  await shows("#backlog", /^\d$/);
  assert.deepEqual(errors, []);
  assert.equal(await page.isVisible("#lost"), false);

  demo.kill();
  await shows("#lost", "No contact with the gateway");
});
