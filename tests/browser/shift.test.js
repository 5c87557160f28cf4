// A manual hub's shift, from a gateway with no accounts to the report, with the cloud down.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  HERE,
  NORTH,
  SOUTH,
  eventually,
  number,
  numbers,
  person,
  shipments,
  startBrowser,
  startCloud,
  startHub,
} from "./rig.js";

const NOTE = `=HYPERLINK("x") <img src=x onerror=alert(1)> 'torn'`;

test("a whole shift is worked on the pages with the cloud down", async (context) => {
  const [north, south, local, short, stranger] = [numbers(0, 4), numbers(10, 2), number(20), number(21), number(22)];
  const cloud = await startCloud(context);
  cloud.import("shipments", shipments({ [NORTH]: north, [SOUTH]: south, [HERE]: [local, short] }));
  const hub = await startHub(context, { cloud });
  await eventually(8, () => hub.json("status")[0].replica);
  await cloud.kill();
  hub.import(
    "manifest",
    `container,tracking_number\n${[...north, ...south, local, short].map((parcel) => `IN-7,${parcel}\n`).join("")}`,
  );
  const browser = await startBrowser(context);
  const [desk, station] = [
    await person(browser, hub.url),
    await person(browser, hub.url, { viewport: { width: 360, height: 640 } }),
  ];

  await context.test("the first supervisor is set up, and gives an operator a badge", async () => {
    await desk.goto("/containers");
    await desk.submit("Create the account", { name: "lead", password: "a long password", again: "a long password" });
    await desk.attempt("Add", { name: "dock-1", role: "operator" });
    const badge = await desk.textContent("#badge-code");
    await Promise.all([desk.waitForEvent("load"), desk.getByRole("button", { name: "Close" }).click()]);
    await station.goto("/station");
    await station.gun(north[0]);
    await station.answers("stop", "Scan your badge first");
    await station.gun(badge);
    await station.shows("#operator", "dock-1");
  });

  await context.test("a trailer is unloaded, one short and one over", async () => {
    await station.getByRole("button", { name: "Unload" }).click();
    await station.gun("IN-7", ...north, ...south, local);
    await station.answers("good", "VAN-1");
    await station.gun(local);
    await station.answers("again", "Already scanned");
    await station.gun(stranger);
    await station.answers("doubt", "Unknown parcel");
    await station.gun("HLCFINISH");
    await station.answers("doubt", /8 parcels.*Short: 1.*Over: 1/);
    await desk.goto("/containers/IN7");
    await desk.shows("#shorts", short);
    await desk.shows("#overs", stranger);
  });

  await context.test("the unloading is taken up again, and is still one", async () => {
    await station.gun("IN-7");
    await station.shows("#container", "IN7");
    await station.gun("HLCFINISH");
    await station.answers("doubt", /8 parcels.*Short: 1.*Over: 1/);
    const csv = await (await desk.request.get("/containers/IN7/findings.csv")).text();
    assert.deepEqual(csv.trim().split("\r\n").slice(1), [`IN7,short,${short}`, `IN7,over,${stranger}`]);
  });

  await context.test("a bag takes only parcels for its first one's hub", async () => {
    await station.gun("HLCBAG", "BAG-17", ...north.slice(0, 3));
    await station.shows("#container", `BAG17→ ${NORTH} · 3`);
    await station.gun(south[0]);
    await station.answers("stop", "Wrong bag");
    await station.keyboard.press("F9");
    await station.answers("good", /Sealed.*3 parcels/s);
  });

  await context.test(
    "the wrong trailer refuses a parcel, and closing the right one sends its parcels off",
    async () => {
      await desk.goto("/containers");
      await desk.submit("Open", { container: "T-42", kind: "trailer", to: NORTH });
      await station.gun("HLCLOAD", "BAG-17");
      await station.answers("stop", "Scan the trailer first");
      await station.gun("T-42", "BAG-17", north[3]);
      await station.shows("#container", `T42→ ${NORTH} · 2`);
      await station.gun("HLCTAKEOUT", north[3]);
      await station.answers("good", "Taken out of T42");
      await station.gun("HLCDISPATCH", "T-42");
      await station.answers("stop", "T42 is a trailer");
      await station.gun(north[3]);
      await station.answers("stop", "not delivered from here");
      await station.gun("HLCLOAD", "T-42", north[3]);
      await station.shows("#container", `T42→ ${NORTH} · 2`);
      await station.gun(south[1]);
      await station.answers("stop", new RegExp(`Wrong trailer.*goes to ${SOUTH}, and T42 to ${NORTH}`, "s"));
      await station.gun("HLCFINISH");
      await station.answers("doubt", "Send it off?");
      assert.deepEqual(hub.events("depart"), []);
      await sleep(800);
      await station.gun("HLCFINISH");
      await station.answers("good", /Departed.*4 parcels/s);
      const departures = hub.events("depart").filter((event) => event.tracking_number);
      assert.deepEqual(
        departures.map((event) => [event.tracking_number, event.operator]).sort(),
        north.map((parcel) => [parcel, "dock-1"]),
      );
      await desk.reload();
      assert.equal(await desk.locator("#contents tbody tr").count(), 4);
    },
  );

  await context.test("a no-read is keyed in", async () => {
    await hub.belt("inbound", ["NoRead"]);
    await desk.goto("/no-reads");
    await desk.attempt("Key in", { code: "CP000" });
    await desk.shows(".problem", "names no parcel");
    await desk.submit("Key in", { code: short.toLowerCase() });
    await desk.shows("#notice", "Chute VAN-1");
    await desk.shows(".empty", "No parcels to key in");
  });

  await context.test("an exception with a photo stops the parcel until it is resolved", async () => {
    await desk.goto("/exceptions");
    await desk.attempt("Raise an exception", {
      parcel: local,
      note: NOTE,
      photo: { name: "a.png", mimeType: "image/png", buffer: Buffer.from("<svg onload=alert(1)>") },
    });
    await desk.shows(".problem", "no JPEG, PNG or WebP");
    assert.deepEqual([await desk.inputValue("[name=note]"), hub.events("raise_exception")], [NOTE, []]);
    await desk.submit("Raise an exception", {
      photo: { name: "a.png", mimeType: "image/png", buffer: await station.screenshot() },
    });
    assert.equal(await desk.textContent(".note"), NOTE);
    await eventually(360, () => desk.locator(".photos img").evaluate((image) => image.naturalWidth));
    await station.gun("HLCSORT", local);
    await station.answers("doubt", "Exception");
    await station.gun("HLCDISPATCH", local);
    await station.answers("stop", "has an open exception");
    await desk.submit("Resolve", { note: "Taped" });
    await station.gun("HLCDISPATCH", local);
    await station.answers("good", /Out for delivery.*60311/s);
  });

  await context.test("an intercept is caught at the next scan", async () => {
    await desk.goto("/holds");
    await desk.focus("[name=parcel]");
    await desk.gun(south[0]);
    await desk.submit("Put on hold", { note: "Asked by the sender" });
    await desk.shows(".note", "Asked by the sender");
    await station.gun("HLCSORT", south[0]);
    await station.answers("hold", "Held");
    await desk.reload();
    await desk.shows(".item", "Caught");
    await desk.submit("Return to sender");
    await desk.shows(".empty", "No parcel is held");
  });

  await context.test("a parcel is found by its last digits, with its timeline", async () => {
    await desk.gun(north[1].slice(-7, -2));
    await desk.waitForURL(`/parcels/${north[1]}`);
    assert.deepEqual(await desk.locator(".timeline b").allTextContents(), ["Departed", "Loading", "Arrived"]);
    await desk.shows(".facts", "T42");
  });

  await context.test("the report and the record of activity have it all, and a note is no formula", async () => {
    await eventually(
      ["9", "2", "5"],
      async () => (await desk.goto("/report")) && desk.locator("#totals dd").allTextContents(),
    );
    await desk.shows("#orders", NOTE);
    const [download] = await Promise.all([
      desk.waitForEvent("download"),
      desk.getByRole("link", { name: "CSV" }).click(),
    ]);
    const csv = readFileSync(await download.path(), "utf8");
    assert.match(csv, /^total,[^,]+\+05:30,outbound,5,/m);
    assert.ok(csv.includes(`,${local},lead,"'${NOTE.replaceAll('"', '""')}"`), csv);
    await desk.goto("/activity");
    await desk.shows("tr", /Closed a container\s*T42\s*dock-1/);
    await desk.shows("tr", new RegExp(`Resolved an exception\\s*${local}\\s*lead.*Taped`));
  });

  await context.test("the board shows the backlog, which drains when the cloud is back", async () => {
    await desk.goto("/");
    await desk.shows("#link", "Offline");
    await desk.shows("#backlog", new RegExp(`^${hub.json("events").length}$`));
    await desk.shows("#alerts", "Unknown parcels");
    await cloud.start();
    await desk.shows("#backlog", /^0$/);
    assert.deepEqual([...desk.errors, ...station.errors], []);
  });
});
