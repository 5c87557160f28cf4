// Every page, with something on it, in each language, theme and size.

import assert from "node:assert/strict";
import { test } from "node:test";
import { LOOKS, MARKUP, inspect } from "./inspect.js";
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
  startHub,
} from "./rig.js";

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
