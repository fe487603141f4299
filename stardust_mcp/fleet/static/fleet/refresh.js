// Keeps the fleet page current, and says so when it cannot: old figures must not pass for new ones.
const EVERY_MS = 10_000;

const live = document.getElementById("fleet-live");
const stale = document.getElementById("fleet-stale");
let refreshedAt = new Date();
let busy = false;

async function refresh() {
  const selecting = !getSelection().isCollapsed && live.contains(getSelection().anchorNode);
  if (busy || document.hidden || selecting) return;
  busy = true;
  try {
    const reply = await fetch(location.href, {
      headers: { "X-Fleet-Refresh": "1" },
      redirect: "error", // to the login page
      signal: AbortSignal.timeout(3 * EVERY_MS),
    });
    if (!reply.ok) throw new Error(reply.statusText);
    const cards = await reply.text();
    const focused = live.contains(document.activeElement) && document.activeElement.href;
    live.innerHTML = cards;
    [...live.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
    refreshedAt = new Date();
    stale.hidden = true;
  } catch {
    stale.textContent = `Not updated since ${refreshedAt.toLocaleTimeString([], { timeZoneName: "short" })}: the server is out of reach, or your login has ended.`;
    stale.hidden = false;
  }
  busy = false;
}

setInterval(refresh, EVERY_MS);
document.addEventListener("visibilitychange", refresh);
document.querySelector(".fleet-filters select").addEventListener("change", (event) => event.target.form.submit());
