// What every page must pass. HUBLINE_SCREENSHOTS names a folder for pictures.

import axe from "axe-core";

export const MARKUP = `<script>alert("x")</script>`;
export const LOOKS = {
  "wall-en-dark": { viewport: { width: 1920, height: 1080 }, locale: "en-GB", colorScheme: "dark" },
  "desk-ru-light": { viewport: { width: 1366, height: 768 }, locale: "ru-RU", colorScheme: "light" },
  "phone-en-light": { viewport: { width: 360, height: 640 }, locale: "en-GB", colorScheme: "light" },
  "phone-ru-dark": { viewport: { width: 360, height: 640 }, locale: "ru-RU", colorScheme: "dark" },
};

export async function inspect(page, name, look) {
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
