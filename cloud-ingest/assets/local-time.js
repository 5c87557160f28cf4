// The cloud does not know where its reader is, so it writes times in UTC.

const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

for (const time of document.querySelectorAll("time")) {
  const moment = Date.parse(time.dateTime);
  if (moment) [time.title, time.textContent] = [time.dateTime, format.format(moment)];
}
