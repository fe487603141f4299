// A form is sent once: a second request would repeat its effect, and replace the reply that holds a new secret.
const RETRY_AFTER_MS = 10_000; // for someone who has stopped a request that hung
let sentAt = -Infinity;
addEventListener("pageshow", () => (sentAt = -Infinity));

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  const question = event.target.dataset.confirm;
  if (performance.now() - sentAt < RETRY_AFTER_MS || (question && !confirm(question))) event.preventDefault();
  else sentAt = performance.now();
});

// The second click of a double click may land on the next page, where Enable has taken the place of Disable.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.type === "submit") event.preventDefault();
});

// The theme hides the page until its own script has started, and a hidden page cannot be scrolled.
addEventListener("load", () => {
  const places = ["[role=alert]", "[aria-invalid=true]", "div.errornote", ".errorlist", ".errornote"];
  const error = places.map((place) => document.querySelector(`#content ${place}`)).find(Boolean);
  error?.scrollIntoView({ block: "center" });
});

// A page that refreshes itself keeps what is open, how far its output is scrolled, and what is selected.
const keyOf = (details) => `open ${location.pathname}#${details.id}`;
let scrolled = [];

function restore() {
  for (const details of document.querySelectorAll("details[id]")) {
    details.open = JSON.parse(sessionStorage.getItem(keyOf(details))) ?? details.open;
  }
  for (const [id, top] of scrolled) document.getElementById(id)?.querySelector(".sd-output")?.scrollTo({ top });
}

function remember() {
  for (const details of document.querySelectorAll("[hx-get] details[id][open]")) sessionStorage.setItem(keyOf(details), true);
  scrolled = [...document.querySelectorAll("[id] > .sd-output")].map((box) => [box.parentElement.id, box.scrollTop]);
}

document.addEventListener("click", (event) => {
  const details = event.target.closest("details[id] > summary")?.parentElement;
  if (details) sessionStorage.setItem(keyOf(details), !details.open);
});
document.addEventListener("htmx:beforeSwap", (event) => {
  remember();
  if (!getSelection().isCollapsed && event.detail.target.contains(getSelection().anchorNode)) event.preventDefault();
});
document.addEventListener("htmx:afterSwap", restore);
document.addEventListener("DOMContentLoaded", restore);

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const block = button.previousElementSibling;
  getSelection().selectAllChildren(block);
  // The clipboard API exists only on https and localhost.
  await (navigator.clipboard?.writeText(block.textContent) ?? document.execCommand("copy"));
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});
