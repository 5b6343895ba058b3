// Draws each chart at its container's width, and again when the theme or that width changes.
// The build puts Vega's bundle in front of this script.
(function () {
  "use strict";

  async function draw(box, ink, width) {
    const target = box.lastElementChild;
    const state = `${ink} ${width}`;
    if (box.dataset.state === state) return;
    box.dataset.state = state;

    const spec = JSON.parse(box.firstElementChild.textContent);
    delete spec.$schema; // it names the version that JupyterLab draws, and the bundle is newer
    const { axis, legend, title, text, rule } = spec.config;
    Object.assign(axis, { labelColor: ink, titleColor: ink });
    Object.assign(legend, { labelColor: ink, titleColor: ink });
    Object.assign(title, { color: ink, limit: width - 10 });
    text.color = rule.color = ink;
    Object.assign(spec, { background: null, width, autosize: { type: "fit-x", contains: "padding" } });
    for (const menu of spec.params ?? []) {
      if (box.chart) menu.value = box.chart.view.signal(menu.name);
    }
    box.chart?.finalize();

    const theme = document.documentElement.dataset.theme === "dark" ? "dark" : "light";
    box.chart = await vegaEmbed(target, spec, { mode: "vega-lite", actions: false, renderer: "svg", tooltip: { theme } });
    // A finger cannot hover, so a tap stands in for it.
    target.onclick = (event) => event.target.dispatchEvent(new PointerEvent("pointermove", event));
    box.dataset.drawn = "true";
  }

  async function drawEach() {
    // All are measured first: a measurement after each drawing would lay the page out again.
    const boxes = Array.from(document.querySelectorAll(".lri-chart"), (box) => [box, getComputedStyle(box).color, box.clientWidth]);
    for (const measured of boxes) await draw(...measured).catch(console.error);
  }

  let queue = Promise.resolve();
  function drawAll() {
    queue = queue.then(drawEach);
  }

  document.addEventListener("DOMContentLoaded", () => {
    new MutationObserver(drawAll).observe(document.documentElement, { attributeFilter: ["data-theme"] });
    const sizes = new ResizeObserver(drawAll);
    for (const box of document.querySelectorAll(".lri-chart")) sizes.observe(box);
  });
})();
