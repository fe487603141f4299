// The two charts on an app's page. Chart.js comes with the admin's theme.
window.addEventListener("load", () => {
  const ranges = JSON.parse(document.getElementById("traffic-ranges").textContent);
  const panel = document.getElementById("traffic");
  const tabs = [...panel.querySelectorAll("[role=tab]")];
  const [callsCanvas, latencyCanvas] = panel.querySelectorAll("canvas");
  let shown = ranges.find((range) => range.calls.some(Boolean));

  const colour = (name) => getComputedStyle(panel).getPropertyValue(`--sd-${name}`);
  const series = (label, data, tone) => ({ label, data, backgroundColor: colour(tone), borderColor: colour(tone) });

  function draw(canvas, type, datasets, unit) {
    const ticks = { color: colour("muted") };
    Chart.getChart(canvas)?.destroy();
    new Chart(canvas, {
      type,
      data: { labels: shown.labels, datasets },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        datasets: { bar: { grouped: false }, line: { borderWidth: 2, pointRadius: 1.5 } },
        plugins: { legend: { align: "start", labels: { ...ticks, boxWidth: 10, boxHeight: 10 } } },
        scales: {
          x: { grid: { display: false }, ticks: { ...ticks, maxRotation: 0, maxTicksLimit: 6 } },
          y: {
            beginAtZero: true,
            grid: { color: colour("line") },
            ticks: { ...ticks, maxTicksLimit: 5, precision: unit ? undefined : 0, callback: (value) => value.toLocaleString() + unit },
          },
        },
      },
    });
  }

  function show() {
    tabs.forEach((tab, index) => tab.setAttribute("aria-selected", ranges[index] === shown));
    // The first series is drawn on top, so errors show as the foot of their calls.
    draw(callsCanvas, "bar", [series("Errors", shown.errors, "danger"), series("Calls", shown.calls, "info")], "");
    draw(latencyCanvas, "line", [series("Average", shown.average, "info"), series("Slowest", shown.slowest, "warning")], " ms");
  }

  tabs.forEach((tab, index) => tab.addEventListener("click", () => { shown = ranges[index]; show(); }));
  new MutationObserver(show).observe(document.documentElement, { attributeFilter: ["class"] }); // light or dark
  show();
});
