// What guns and Wi-Fi do to a station.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { GS, NORTH, SOUTH, atStation, eventually, number, numbers, shipments, startBrowser, startHub } from "./rig.js";

const [SSCC, OTHER_SSCC] = ["106141412345678908", "106141412345678915"];

test("the station", async (context) => {
  const hub = await startHub(context);
  hub.import("shipments", shipments({ [NORTH]: [...numbers(0, 200), SSCC] }));
  const page = await atStation(await startBrowser(context), hub, "SORT");
  let seen = 0;
  /** The parcels that have been sorted since the last call. */
  async function hasSorted(expected) {
    await eventually(expected, () =>
      hub
        .events("sort")
        .slice(seen)
        .map((event) => event.tracking_number),
    );
    await eventually(0, () =>
      page.evaluate(() => Object.keys(localStorage).filter((key) => key.startsWith("scan-")).length),
    );
    assert.equal(hub.events("sort").length, (seen += expected.length));
  }
  const press = (keys) =>
    page.evaluate(
      (all) =>
        all.forEach(([type, init]) =>
          document.activeElement.dispatchEvent(new KeyboardEvent(type, { ...init, bubbles: true, cancelable: true })),
        ),
      keys,
    );
  const keysOf = (text) => [...text].map((key) => ["keydown", { key: key === "\n" ? "Enter" : key }]);

  await context.test("loses and merges nothing of a burst that is faster than the gateway", async () => {
    await press(keysOf(numbers(0, 100).join("\n") + "\n"));
    await hasSorted(numbers(0, 100));
  });

  await context.test("takes scans wherever the focus is, and presses no button with their suffix", async () => {
    for (const [index, selector] of ["#job", "#typed", "h1 a"].entries()) {
      await page.focus(selector);
      await page.gun(number(100 + index));
      await press(keysOf(`${number(110 + index)}\n\n`));
    }
    await hasSorted([100, 110, 101, 111, 102, 112].map(number));
    await page.shows("#job", "Sort");
  });

  await context.test("takes Tab or no suffix, and leaves out a stray key", async () => {
    await page.keyboard.type(number(120));
    await page.keyboard.press("Tab");
    await page.keyboard.type("x");
    await sleep(600);
    await page.keyboard.type(number(121));
    await hasSorted([number(120), number(121)]);
  });

  await context.test("waits for a person who types slowly", async () => {
    await page.focus("#typed");
    await page.keyboard.type(`${number(122)}9`, { delay: 120 });
    await sleep(600);
    await page.keyboard.press("Backspace");
    await page.keyboard.press("Enter");
    await hasSorted([number(122)]);
  });

  await context.test("keeps GS, as Ctrl+] or Alt+029", async () => {
    // Without it, the batch number would swallow the SSCC.
    const [before, after] = ["]C110A1", `00${SSCC}`];
    await page.gun(before + GS + after);
    const alt = [..."029"].map((digit) => ["keydown", { key: digit, code: `Numpad${digit}`, altKey: true }]);
    await press([...keysOf(before), ...alt, ["keyup", { key: "Alt" }], ...keysOf(`00${OTHER_SSCC}\n`)]);
    await page.gun(before + after);
    await hasSorted([SSCC, OTHER_SSCC, null]);
  });

  await context.test("reads a gun through a Russian keyboard layout", async () => {
    const russian = { C: "С", P: "З", D: "В", E: "У" };
    await press([
      ...[...number(123)].map((key) => [
        "keydown",
        { key: russian[key] ?? key, code: russian[key] ? `Key${key}` : `Digit${key}` },
      ]),
      ...keysOf("\n"),
    ]);
    await hasSorted([number(123)]);
  });

  await context.test("counts a scan once whose answer was lost, across a reload and a crash", async () => {
    let tries = 0;
    await page.route("/station/scan", async (route) => {
      await route.fetch().catch(() => {});
      tries += 1;
      await route.abort().catch(() => {});
    });
    await page.gun(number(130), number(131));
    await page.answers("idle", "Not checked yet");
    await page.shows("#waiting", "2");
    await eventually(true, () => tries >= 2);
    await hub.kill();
    await page.unrouteAll({ behavior: "wait" });
    await page.goto("about:blank");
    await hub.start();
    await page.goto("/station");
    await page.answers("good", number(131));
    await hasSorted([number(130), number(131)]);
  });

  await context.test("keeps a scan whose session has ended until the next badge, and journals no badge", async () => {
    const badge = hub.run("account", "badge", page.name);
    await page.gun(number(140));
    await page.answers("stop", "Scan your badge first");
    await page.gun(page.badge);
    await page.answers("stop", "This badge is not valid");
    await page.gun(badge, page.badge, badge);
    await hasSorted([number(140)]);
  });

  await context.test("folds a second pull of the trigger", async () => {
    await page.gun(number(142), number(142));
    await page.answers("again", "DOCK-1");
    await hasSorted([number(142)]);
  });

  await context.test("shows markup as text, and does not let a good scan wipe a refusal away", async () => {
    await sleep(1600);
    await page.evaluate(() => {
      window.sounds = [];
      const { setValueAtTime } = AudioParam.prototype;
      AudioParam.prototype.setValueAtTime = function (value, at) {
        if (value > 1) window.sounds.push([value, performance.now()]);
        return setValueAtTime.call(this, value, at);
      };
    });
    await page.gun("<img src=x onerror=alert(1)>", number(141));
    await page.answers("good", number(141));
    const sounds = await page.evaluate(() => window.sounds);
    const [[bad, badAt], [good, goodAt]] = [sounds[0], sounds.at(-1)];
    assert.ok(bad < 300 && good > 1000 && goodAt - badAt > 1400, JSON.stringify(sounds));
    await hasSorted([null, number(141)]);
    assert.deepEqual(page.errors, []);
  });
});

test("a station that comes back from a Wi-Fi drop", async (context) => {
  const hub = await startHub(context);
  hub.import("shipments", shipments({ [NORTH]: numbers(0, 30), [SOUTH]: [number(200)] }));
  const page = await atStation(await startBrowser(context), hub, "BAG");
  const packed = (name) =>
    hub
      .events("pack")
      .filter((event) => event.container === name && event.tracking_number)
      .map((event) => event.tracking_number);
  const open = () => hub.run("container", "open", "T1", "--kind", "trailer", "--to", NORTH);

  /** Meanwhile a proxy answers for the gateway. */
  async function offline(...codes) {
    await page.route("/station/scan", (route) =>
      route.fulfill({ status: 404, contentType: "text/html", body: "Not here" }),
    );
    await page.gun(...codes);
    await page.shows("#waiting", String(codes.length));
    await page.unrouteAll({ behavior: "wait" });
    await page.locator("#waiting").waitFor({ state: "hidden" });
  }

  await context.test("puts no parcel into the bag before the one that it was meant for", async () => {
    await offline("BAGA1", number(0), "BAGA2", number(1));
    await page.shows("#missed", number(1));
    assert.deepEqual([packed("BAGA1"), packed("BAGA2")], [[number(0)], []]);
    await page.keyboard.press("F8");
  });

  await context.test("sends no trailer off until its refusals have been seen", async () => {
    open();
    await page.gun("HLCLOAD");
    await offline("T1", number(200), ...numbers(10, 10));
    await page.shows("#container", "· 10");
    await page.shows("#missed", new RegExp(`${number(200)}Wrong trailer`));
    await page.gun("HLCFINISH");
    await page.answers("stop", "First go back");
    await page.gun("HLCSEEN", "HLCFINISH");
    await page.answers("doubt", "Send it off?");
  });

  await context.test("does not send the trailer's next load off by repeating a Finish", async () => {
    await sleep(800);
    await page.route(
      "/station/scan",
      async (route) => {
        await route.fetch();
        open();
        await route.abort();
      },
      { times: 1 },
    );
    await page.gun("HLCFINISH");
    await page.answers("good", /Departed.*10 parcels/s);
    assert.equal(hub.json("container", "show", "T1")[0].phase, "open");
  });
});
