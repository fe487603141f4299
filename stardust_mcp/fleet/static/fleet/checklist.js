// Works through the rows, a few at a time. The reply for a row is its last two cells.
const AT_ONCE = 6;

const form = document.getElementById("checklist");
const rows = [...form.querySelectorAll("[data-step]")];
const waiting = rows.values();
const progress = form.querySelector("progress");

async function ask(row) {
  const [result, details] = [...row.cells].slice(-2);
  result.textContent = "connecting…";
  try {
    const reply = await fetch(row.dataset.step, {
      method: "POST",
      headers: { "X-CSRFToken": form.elements.csrfmiddlewaretoken.value },
      redirect: "error",
    });
    if (!reply.ok) throw new Error(reply.statusText);
    row.insertAdjacentHTML("beforeend", await reply.text());
    result.remove();
    details.remove();
  } catch {
    result.textContent = "no answer";
    result.dataset.failed = "";
    details.textContent = "The platform did not answer. Reload the page to try again.";
  }
}

async function work() {
  for (const row of waiting) {
    await ask(row);
    progress.value += 1;
    const failed = form.querySelectorAll("[data-failed]").length;
    form.querySelector("output").value = `${progress.value} of ${rows.length} done` + (failed ? `, ${failed} to look at` : "");
  }
}

await Promise.all(Array.from({ length: AT_ONCE }, work));
rows[0]?.parentElement.prepend(...rows.filter((row) => row.querySelector("[data-failed]")));
