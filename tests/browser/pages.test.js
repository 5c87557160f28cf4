// Every page, with something on it, in each language, theme and size. HUBLINE_SCREENSHOTS names a folder for pictures.

import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import {
  HERE,
  NORTH,
  SOUTH,
  atStation,
  number,
  numbers,
  person,
  shipments,
  signedIn,
  startBrowser,
  startCloud,
  startHub,
} from "./rig.js";

const MARKUP = `<script>alert("x")</script>`;
const LOOKS = {
  "wall-en-dark": { viewport: { width: 1920, height: 1080 }, locale: "en-GB", colorScheme: "dark" },
  "desk-ru-light": { viewport: { width: 1366, height: 768 }, locale: "ru-RU", colorScheme: "light" },
  "phone-en-light": { viewport: { width: 360, height: 640 }, locale: "en-GB", colorScheme: "light" },
  "phone-ru-dark": { viewport: { width: 360, height: 640 }, locale: "ru-RU", colorScheme: "dark" },
};

async function busyHub(context) {
  const more =
    '[capacity]\ninbound = 9000\nchute = 40\n[[scanner]]\nid = "dock-gun"\nrole = "depart"\ndriver = "ssi"\nserial = "ttyMISSING"\n[alerts]\nscanner_down_s = 0\n';
  const hub = await startHub(context, { more });
  const order = (words) => hub.run(...words.split(" "), "--operator", "lead");
  hub.import(
    "shipments",
    shipments({
      [NORTH]: numbers(0, 38),
      [SOUTH]: [...numbers(38, 12), `AB${number(1).slice(2)}`],
      [HERE]: numbers(50, 10),
    }),
  );
  hub.import(
    "manifest",
    `container,tracking_number\n${numbers(50, 10)
      .map((parcel, index) => `IN${index < 5 ? 7 : 8},${parcel}\n`)
      .join("")}`,
  );
  await hub.belt("inbound", [...numbers(0, 50), number(90), "NoRead", "CP473100001DE", MARKUP]);
  await hub.belt("sorter", numbers(0, 50));
  order(`scan unload --container IN7 ${numbers(50, 4).join(" ")} ${number(91)}`);
  order("container close IN7");
  order(`container open BAG17 --kind bag --to ${NORTH}`);
  order(`scan pack --container BAG17 ${numbers(0, 3).join(" ")}`);
  order(`container open T42 --kind trailer --to ${NORTH}`);
  order(`scan pack --container T42 BAG17 ${numbers(3, 3).join(" ")}`);
  order(`hold ${number(1)} --reason ${MARKUP}`);
  order(`exception ${number(1)} --reason ${MARKUP}`);
  order("chute DOCK-2 full");
  hub.run(
    "import",
    "sort-plan",
    "--dry-run",
    hub.write("evening.csv", `destination_hub,chute\n${NORTH},DOCK-3\n${NORTH},DOCK-1\n`),
  );
  return hub;
}

const PATHS = {
  board: "/",
  search: `/search?q=${number(1).slice(-7, -2)}`,
  "search-markup": `/search?q=${encodeURIComponent(`">${MARKUP}`)}`,
  parcel: `/parcels/${number(1)}`,
  alerts: "/alerts",
  "no-reads": "/no-reads",
  exceptions: "/exceptions",
  holds: "/holds",
  containers: "/containers",
  manifest: "/containers/T42",
  unloading: "/containers/IN7",
  devices: "/devices",
  device: "/devices?id=inbound",
  plans: "/plans",
  plan: "/plans/2",
  report: "/report",
  people: "/people",
  activity: "/activity",
  password: "/password",
  cards: "/station/cards",
  problem: "/parcels/NONE",
};

async function inspect(page, name, look) {
  if (process.env.HUBLINE_SCREENSHOTS)
    await page.screenshot({ path: `${process.env.HUBLINE_SCREENSHOTS}/${look}-${name}.png`, fullPage: true });
  await page.evaluate(() =>
    document.querySelectorAll("details").forEach((details) => Object.assign(details, { name: "", open: true })),
  );
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
  const [language, overflow] = await page.evaluate(() => [
    document.documentElement.lang,
    document.documentElement.scrollWidth - innerWidth,
  ]);
  return [
    ...violations
      .filter(({ impact }) => impact !== "minor")
      .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
    ...(overflow > 0 ? [`${overflow} px too wide`] : []),
    ...(look.includes(language) ? [] : [`in ${language}`]),
    ...page.errors.splice(0),
  ].map((problem) => `${name}: ${problem}`);
}

test("every page passes axe-core, fits its screen and shows markup as text", async (context) => {
  const [hub, browser] = [await busyHub(context), await startBrowser(context)];
  for (const [look, options] of Object.entries(LOOKS)) {
    await context.test(look, async () => {
      const [problems, stranger] = [[], await person(browser, hub.url, options)];
      for (const path of ["login", "station"]) {
        await stranger.goto(`/${path}`);
        problems.push(...(await inspect(stranger, path, look)));
      }

      const desk = await signedIn(browser, hub, "supervisor", options);
      await desk.shows("#alerts li", "IN7");
      for (const [name, path] of Object.entries(PATHS)) {
        // A live page would change under axe-core's hands.
        await desk.route("**/live.js", (route) => route.fulfill({ contentType: "text/javascript", body: "" }));
        assert.equal((await desk.goto(path)).status(), name === "problem" ? 404 : 200, name);
        problems.push(...(await inspect(desk, name, look)));
        if (["parcel", "exceptions", "report"].includes(name)) await desk.shows("main", MARKUP);
      }

      const station = await atStation(browser, hub, "JOBS", options);
      problems.push(...(await inspect(station, "jobs", look)));
      const scans = {
        good: ["HLCSORT", number(20)],
        hold: [number(1)],
        doubt: [number(90)],
        info: ["HLCLOAD", "T42"],
        again: [number(3)],
        stop: [number(40)],
      };
      for (const [mood, codes] of Object.entries(scans)) {
        await station.gun(...codes);
        await station.answers(mood, codes.at(-1));
        problems.push(...(await inspect(station, `station-${mood}`, look)));
      }
      assert.deepEqual(problems, []);
      await Promise.all([stranger, desk, station].map((page) => page.context().close()));
    });
  }
});

test("the cloud's page of hubs needs a key, follows them, and says when it has lost the cloud", async (context) => {
  const [cloud, browser] = [await startCloud(context), await startBrowser(context)];
  const key = cloud.run("key", "add", "technicians", "--all");
  await startHub(context, {
    cloud,
    more: `[[scanner]]\nid = "dock-gun"\nrole = "depart"\ndriver = "ssi"\nserial = '${MARKUP}'\n`,
  });
  const problems = [];
  let page;
  for (const look of ["wall-en-dark", "phone-en-light"]) {
    page = await person(browser, cloud.url, LOOKS[look]);
    await page.goto("/");
    await page.submit("Sign in", { key: "hlk_wrong" });
    await page.shows("[role=alert]", "unknown");
    problems.push(...(await inspect(page, "cloud-sign-in", look)));
    await page.submit("Sign in", { key });
    await page.shows("#live", MARKUP);
    cloud.run("hub", "add", `NEW-${look}`);
    await page.shows("#live", `NEW-${look}`);
    await page.route("**/live.js", (route) => route.fulfill({ contentType: "text/javascript", body: "" }));
    await page.reload();
    problems.push(...(await inspect(page, "cloud-hubs", look)));
    await page.unrouteAll();
    await page.reload();
  }
  assert.deepEqual(problems, []);
  await cloud.kill();
  await page.shows("#lost", "lost the cloud");
  await cloud.start();
  await page.shows("#live", HERE);
  await page.submit("Sign out");
  await page.shows("h1", "Sign in");
});
