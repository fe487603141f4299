document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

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

// Reloading the page that shows a new secret must not post again, and so replace that secret.
document.addEventListener("DOMContentLoaded", () => {
  const page = document.querySelector("[data-reloads-as]");
  if (page) history.replaceState(null, "", page.dataset.reloadsAs);
});
