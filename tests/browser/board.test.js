// The demo's board.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { BINARY, HERE, person, startBrowser } from "./rig.js";

async function announcement(demo) {
  let text = "";
  for await (const line of createInterface({ input: demo.stdout })) {
    const found = (text += `${line}\n`).match(new RegExp(`${HERE} +(http\\S+).*?(\\w+) +at ${HERE}`, "s"));
    if (found) return found.slice(1);
  }
  throw new Error("the demo ended without printing its board");
}

test("the board is live through a cut link, and shows no figures once it has lost the gateway", async (context) => {
  const demo = spawn(BINARY, ["demo"], { stdio: ["ignore", "pipe", "ignore"] });
  context.after(() => demo.kill("SIGCONT") && demo.kill());
  const [url, password] = await announcement(demo);
  demo.stdout.resume();
  const page = await person(await startBrowser(context), url);

  await page.goto("/");
  assert.equal(await page.textContent("h1"), HERE);
  await page.shows("#link", "Online");
  await page.shows("#latest li", /OK.*inbound-1/s);
  await page.shows("#inbound", /[1-9]\d% of 24,000/);

  await page.getByRole("button", { name: "Cut the link" }).click();
  await page.shows("#link", "Offline");
  await page.shows("#backlog", /^([2-9]\d|\d{3,})$/);
  await page.shows("#drain", "Not draining");

  await page.getByRole("button", { name: "Restore the link" }).click();
  await page.shows("#link", "Online");
  await page.shows("#backlog", /^\d$/);
  assert.equal(await page.isVisible("#lost"), false);

  // As when it loses power: the connection stays open, and nothing comes.
  demo.kill("SIGSTOP");
  await page.shows("#lost", "No contact with the gateway");
  assert.equal(await page.isVisible("#backlog"), false);
  demo.kill("SIGCONT");
  await page.shows("#link", "Online");

  await page.goto("/devices");
  await page.submit("Sign in", { name: "supervisor", password });
  await page.shows("tr", /dock-portal.*Connected/s);
  assert.deepEqual(page.errors, []);
});
