// The desk's other work: sort plans, voids, accounts and preferences.

import assert from "node:assert/strict";
import { test } from "node:test";
import { NORTH, number, numbers, shipments, signedIn, startBrowser, startHub } from "./rig.js";

const csv = (text) => ({ name: "evening.csv", mimeType: "text/csv", buffer: Buffer.from(text) });

test("the desk", async (context) => {
  const [hub, browser] = [await startHub(context), await startBrowser(context)];
  hub.import("shipments", shipments({ [NORTH]: numbers(0, 10) }));
  await hub.belt("sorter", numbers(0, 3));
  const page = await signedIn(browser, hub, "supervisor");

  await context.test("tries, activates and rolls back a sort plan, and refuses a bad one whole", async () => {
    await page.goto("/plans");
    await page.attempt("Upload and try", { plan: csv(`destination_hub,chute\n${NORTH},<b>\n`) });
    await page.shows(".problem", /evening\.csv.*2.*"<b>" is not a chute name/s);
    await page.submit("Upload and try", { plan: csv(`Evening plan\n\nDestination Hub;Chute\n${NORTH};DOCK-9\n`) });
    await page.shows("#dry-run tr", "DOCK-1DOCK-93");
    assert.deepEqual(await hub.belt("sorter", [number(3)]), ["DOCK-1"]);
    await page.submit("Activate");
    assert.deepEqual(await hub.belt("sorter", [number(4)]), ["DOCK-9"]);
    await page.submit("Roll back to version 1");
    assert.deepEqual(await hub.belt("sorter", [number(5)]), ["DOCK-1"]);
  });

  await context.test("closes a chute, which the board shows beside its fill", async () => {
    await page.submit("Save", { chute: "DOCK-9", state: "closed" });
    await page.goto("/");
    await page.shows("#chutes li", /DOCK-9\s+Closed/);
    await page.shows("#chutes li", /DOCK-1\s+5\s/);
  });

  await context.test("voids a scan and gives a new label", async () => {
    await page.goto(`/parcels/${number(0)}`);
    await page.click(".timeline summary");
    await page.submit("Void this scan", { note: "wrong box" });
    await page.shows(".timeline .voided", "Sorted");
    await page.click("summary:text('Relabel')");
    await page.submit("Relabel", { label: "NEW1234" });
    await page.gun("NEW1234");
    await page.shows(".timeline", "NEW1234");
    assert.deepEqual(
      hub.events("void").map(({ operator, reason }) => [operator, reason]),
      [["supervisor-1", "wrong box"]],
    );
  });

  await context.test("shows a viewer no forms, and signs a removed one's live page out", async () => {
    const viewer = await signedIn(browser, hub, "viewer");
    await viewer.goto(`/parcels/${number(1)}`);
    assert.equal(await viewer.locator("main form").count(), 0);
    await viewer.goto("/devices");
    await page.goto("/people");
    await page.click("summary:has-text('supervisor-1')");
    await page.attempt("Remove account");
    await page.shows(".problem", "the last supervisor");
    await page.click("summary:has-text('viewer-2')");
    await page.submit("Remove account", {}, page.locator("details[open]"));
    await viewer.waitForURL(/login/);
  });

  await context.test("keeps the language and the theme that were chosen by keyboard", async () => {
    await page.getByRole("button", { name: "Account and preferences" }).focus();
    for (const key of ["Enter", "Tab", "Tab", "Enter", "Shift+Tab"]) await page.keyboard.press(key);
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    assert.deepEqual(
      await page.evaluate(() => [
        document.documentElement.lang,
        getComputedStyle(document.documentElement).colorScheme,
      ]),
      ["ru", "dark"],
    );
    await page.shows("footer", "IST");
    assert.deepEqual(page.errors, []);
  });
});
