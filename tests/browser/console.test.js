// The cloud's console and its public page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { LOOKS, MARKUP, inspect } from "./inspect.js";
import { HERE, NORTH, eventually, number, numbers, person, startBrowser, startCloud, startHub } from "./rig.js";

const hoursAgo = (hours) => new Date(Date.now() - hours * 3_600_000).toISOString();

async function busyCloud(context) {
  const cloud = await startCloud(context);
  await startHub(context, {
    cloud,
    more: `[[scanner]]\nid = "dock-gun"\nrole = "depart"\ndriver = "ssi"\nserial = '${MARKUP}'\n`,
  });
  const parcels = numbers(0, 6);
  const journey = (parcel, index) =>
    [
      `picked_up,${hoursAgo(40)},`,
      `arrived,${hoursAgo(38)},${HERE}`,
      `departed,${hoursAgo(36 - 3 * index)},${HERE}`,
      `arrived,${hoursAgo(12)},${NORTH}`,
      `out_for_delivery,${hoursAgo(9)},${NORTH}`,
      ...(index > 0 ? [`delivered,${hoursAgo(4)},`] : []),
    ].map((update) => `${parcel},${update}\n`);
  cloud.import("updates", `tracking_number,action,occurred_at,hub\n${parcels.flatMap(journey).join("")}`);
  const rows = parcels.map(
    (parcel, index) => `${parcel},${HERE},${NORTH},${index % 2 ? "express" : "standard"},shop-${index % 3}\n`,
  );
  cloud.import("shipments", `tracking_number,origin_hub,destination_hub,service_type,owner\n${rows.join("")}`);
  cloud.run("key", "add", MARKUP, "--owner", "shop-1");
  return cloud;
}

async function signIn(page, name, password) {
  await page.goto("/");
  await page.submit("Sign in", { name, password });
  await page.shows("h1", "Pipeline");
}

test("every page of the cloud passes axe-core, fits its screen and shows markup as text", async (context) => {
  const [cloud, browser, problems] = [await busyCloud(context), await startBrowser(context), []];
  const password = cloud.run("account", "add", "admin", "--role", "admin");
  await eventually(true, () => cloud.run("hub", "list").includes("dock-gun"));
  for (const look of ["wall-en-dark", "phone-en-light"]) {
    const page = await person(browser, cloud.url, LOOKS[look]);
    // A live page would change under axe-core's hands.
    await page.route("**/live.js", (route) => route.fulfill({ contentType: "text/javascript", body: "" }));
    const visit = async (paths) => {
      for (const [name, path] of Object.entries(paths)) {
        await page.goto(path);
        problems.push(...(await inspect(page, `cloud-${name}`, look)));
      }
    };
    await visit({
      "sign-in": "/",
      track: "/track",
      parcel: `/track/${number(0)}`,
      unknown: `/track?number=${encodeURIComponent(`">${MARKUP}`)}`,
    });
    await signIn(page, "admin", password);
    const sections = ["hubs", "figures", "set-aside", "logs", "access", "audit", "config", "own"];
    await visit({
      pipeline: "/console",
      ...Object.fromEntries(sections.map((name) => [name, `/console/${name}`])),
      problem: "/console/audit?before=x",
    });
  }
  assert.deepEqual(problems, []);
});

test("an admin works the pipeline, the hubs and the keys, and the page says when it has lost the cloud", async (context) => {
  const [cloud, browser] = [await busyCloud(context), await startBrowser(context)];
  const [page, password] = [
    await person(browser, cloud.url, LOOKS["wall-en-dark"]),
    cloud.run("account", "add", "admin", "--role", "admin"),
  ];
  await page.goto("/");
  await page.attempt("Sign in", { name: "admin", password: "wrong" });
  await page.shows("[role=alert]", "wrong");
  await signIn(page, "admin", password);

  await page.submit("Pause projector");
  await page.shows("#live tr", /projector.*paused/s);
  await page.submit("Resume projector");
  await page.shows("#live tr", /projector.*running/s);
  await page.submit("Run now rebuild");
  await page.shows("#live tr", /rebuild.*ok/s);

  await page.goto("/console/access");
  await page.attempt("Make a key", { name: "second", owner: "shop-2" });
  const headers = { Authorization: `Bearer ${await page.locator("#secret").textContent()}` };
  const statuses = () =>
    Promise.all(
      [1, 2].map(async (index) => (await fetch(`${cloud.url}/v2/shipments/${number(index)}`, { headers })).status),
    );
  assert.deepEqual(await statuses(), [404, 200]);
  await page.submit("Close");
  await page.submit("Revoke second");
  assert.deepEqual(await statuses(), [401, 401]);

  await page.goto("/console/hubs");
  await page.attempt("Make a join token", { name: "NEW-1" });
  await page.shows("#secret", "hlj1_");
  await page.submit("Close");
  await page.shows("#live", "NEW-1");
  await page.shows("#live", MARKUP);
  await cloud.kill();
  await page.shows("#lost", "lost the cloud");
  await cloud.start();
  await page.shows("#live", HERE);

  await page.goto("/console/own");
  await page.submit("Change password", { current: password, password: "a longer secret" });
  await signIn(page, "admin", "a longer secret");
  await page.getByRole("button", { name: "Your account" }).click();
  await page.submit("Sign out");
  await page.shows("h1", "Sign in");

  await page.goto("/track");
  await page.submit("Track", { number: number(1).toLowerCase() });
  await page.shows("h1", "Delivered");
  assert.deepEqual(page.errors, []);
});
