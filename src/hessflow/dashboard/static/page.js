// What every page does: keep its controls true to its numbers, and notice when it is out of date.
const INTERVAL = 3000; // ms
const SLOW = 15000, SILENT = 120000; // ms without an answer
const LIVE = "main[data-live], [data-live][id]"; // these redraw themselves

for (const form of document.forms) {
  form.autocomplete = "off"; // or Back would restore the choice that left the page
  form.addEventListener("change", ({ target }) => {
    if (target.matches("select, [type=checkbox]")) form.requestSubmit();
  });
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}

// A download takes what is typed, even if that has not been applied.
for (const link of document.querySelectorAll("a[data-settings-of]")) {
  const form = document.getElementById(link.dataset.settingsOf);
  form.addEventListener("input", () => {
    link.search = new URLSearchParams(new FormData(form));
  });
  const served = link.href;
  form.addEventListener("reset", () => {
    link.href = served;
  });
}

function showBanner(id) {
  for (const banner of document.querySelectorAll(".banner")) banner.hidden = banner.id !== id;
}

async function ask(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(SILENT) });
  return { status: response.status, text: await response.text() };
}

// Each part as it was served, since plots and opened details alter it.
const served = new Map([...document.querySelectorAll(LIVE)].map((part) => [part.id, part.innerHTML]));

// Returns false if a part has come or gone, which takes a reload.
function redraw(text) {
  const page = new DOMParser().parseFromString(text, "text/html");
  const parts = [...page.querySelectorAll(LIVE)];
  for (const fresh of parts) {
    const shown = fresh.id ? document.getElementById(fresh.id) : document.querySelector("main");
    if (!shown || served.get(fresh.id) === fresh.innerHTML) continue;
    served.set(fresh.id, fresh.innerHTML);
    for (const { id } of shown.querySelectorAll("details[id][open]")) {
      page.getElementById(id)?.setAttribute("open", "");
    }
    shown.replaceWith(fresh);
  }
  return parts.map((part) => part.id).join() === [...served.keys()].join();
}

// Returns the banner that is due, if any.
async function check() {
  const { status, text } = await ask("/revision");
  if (status === 401) return "locked";
  const revision = document.body.dataset.revision;
  if (!revision) return null; // this page shows nothing of the store
  if (revision === "unreadable") return status === 200 ? location.reload() : null;
  if (status !== 200) return "unreadable";
  if (!served.size) return text === revision ? null : "changed";
  const page = await ask(location.href);
  if (page.status === 503) return "unreadable";
  return redraw(page.text) ? null : "changed";
}

let checking = false;
async function watch() {
  if (document.hidden || checking) return;
  checking = true;
  // A busy server is waited for, since asking again would only give it more to do.
  const timer = setTimeout(showBanner, SLOW, "slow");
  showBanner(await check().catch(() => "silent"));
  clearTimeout(timer);
  checking = false;
}

setInterval(watch, INTERVAL);
document.addEventListener("visibilitychange", watch);
addEventListener("pageshow", ({ persisted }) => {
  const [visit] = performance.getEntriesByType("navigation");
  if (!persisted && visit?.type === "navigate") return;
  // After Back or a reload, the numbers are those of the URL, so the controls must be too.
  // Browsers restore a form just after this event.
  setTimeout(() => [...document.forms].forEach((form) => form.reset()));
  if (persisted || visit?.type === "back_forward") watch();
});
