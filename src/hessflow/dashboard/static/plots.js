// Draws each figure in the system's light or dark colours. A click on a point opens the address in
// its customdata.
import { follow } from "./choices.js";
import { legendHeight, offerSaving, withWholeLegend } from "./saving.js";

const CONFIG = { displayModeBar: false, showTips: false };
const LEAST_AREA = 0.6; // the share of a plot's height that its labels must leave to the data
// The colours of plots.py, then those curves' colours that would be lost on a dark page
const IN_THE_DARK = new Map([
  ["#1f2933", "#e1e7ee"], ["#eceff3", "#2b3642"], ["#ffffff", "#1a222c"],
  ["#000000", "#f0e442"], ["#0072B2", "#2f8fe0"], ["#56B4E9", "#9fd8f7"], ["#D55E00", "#f0762b"],
]);
const dark = matchMedia("(prefers-color-scheme: dark)");

async function draw(plot) {
  const recolour = (_, value) => (dark.matches && IN_THE_DARK.get(value)) || value;
  const width = plot.clientWidth;
  const { data, layout } = withWholeLegend(JSON.parse(plot.dataset.figure, recolour), width);
  plot.style.height = "";
  // The legend and long labels add to the height, where Plotly would take them from the data.
  const base = layout.height ?? plot.clientHeight, height = base + legendHeight({ data, layout }, width);
  // On a phone, dragging scrolls the page.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : layout.dragmode;
  await Plotly.react(plot, data, { ...layout, width, height, dragmode }, CONFIG);
  const more = Math.max(0, LEAST_AREA * base - plot.querySelector(".draglayer").getBBox().height);
  if (more) await Plotly.relayout(plot, { height: height + more });
  plot.style.height = `${height + more}px`;
}

// Where markers overlap, Plotly takes the one that it drew last. This takes the nearest.
function nearest(plot, { points: [point], event }) {
  const isMarkers = ({ mode, customdata, visible, xaxis, yaxis }) =>
    mode?.startsWith("markers") && customdata && visible !== "legendonly" &&
    xaxis === point.data.xaxis && yaxis === point.data.yaxis;
  if (!event || !isMarkers(point.data)) return point;
  const area = event.target.getBoundingClientRect();
  const away = (x, y) =>
    Math.hypot(area.x + point.xaxis.d2p(x) - event.clientX, area.y + point.yaxis.d2p(y) - event.clientY);
  let best = point, least = away(point.x, point.y);
  plot.data.forEach((trace, curveNumber) => {
    if (!isMarkers(trace)) return;
    trace.customdata.forEach((customdata, pointNumber) => {
      const distance = away(trace.x[pointNumber], trace.y[pointNumber]);
      if (distance < least) [best, least] = [{ curveNumber, pointNumber, customdata }, distance];
    });
  });
  return best;
}

function followLinks(plot) {
  plot.on("plotly_click", (click) => {
    const { customdata } = nearest(plot, click);
    if (customdata) follow(customdata, click.event);
  });
  plot.on("plotly_hover", (hover) => {
    const point = nearest(plot, hover), { xaxis = "x", yaxis = "y" } = hover.points[0].data;
    plot.classList.toggle("linked", Boolean(point.customdata));
    if (point !== hover.points[0]) setTimeout(Plotly.Fx.hover, 0, plot, [point], xaxis + yaxis);
  });
  plot.on("plotly_unhover", () => plot.classList.remove("linked"));
}

// An element of its own, so that a card is also drawn when a page redraws itself.
customElements.define("plot-card", class extends HTMLElement {
  async connectedCallback() {
    const plot = this.querySelector(".plot");
    offerSaving(this, () => JSON.parse(plot.dataset.figure), parseFloat(plot.style.minWidth));
    await draw(plot);
    followLinks(plot);
    this.redraw = () => draw(plot);
    dark.addEventListener("change", this.redraw);
    this.observer = new ResizeObserver(() => {
      if (plot.clientWidth !== plot.layout.width) requestAnimationFrame(this.redraw);
    });
    this.observer.observe(plot);
    plot.classList.add("drawn");
  }

  disconnectedCallback() {
    dark.removeEventListener("change", this.redraw);
    this.observer?.disconnect();
    Plotly.purge(this.querySelector(".plot"));
  }
});
