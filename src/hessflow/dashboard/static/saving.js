// Saves a figure as a picture for a talk: titled, light, and as large as a slide.
const SLIDE = { width: 960, height: 540 }; // points, so a type size here is that on the slide
const LARGER = 4 / 3; // than on the page
const TITLE = 22, CONDITIONS = 17, MARGIN = 20; // points
const CHARACTER = 0.57; // its mean width, in type sizes

function wrapped(text, width, size) {
  const most = Math.floor(width / (CHARACTER * size));
  const line = new RegExp(`(?=.{${most + 1}})(.{1,${most}}|\\S+) |.+`, "g");
  return text.split("<br>").flatMap((each) => each.match(line) ?? []).map((each) => each.trim());
}

// Plotly would cut off a long name, and put the last of many behind a scroll bar.
export function withWholeLegend({ data, layout }, width) {
  const fitted = (name) => name && wrapped(name, width - 110, layout.font.size).join("<br>");
  return {
    data: data.map((trace) => ({ ...trace, name: fitted(trace.name) })),
    layout: { ...layout, legend: { ...layout.legend, maxheight: 10_000 } },
  };
}

function legendLines({ data, layout }) {
  const listed = layout.showlegend === false ? [] : data.filter(({ name, showlegend }) => name && showlegend !== false);
  return listed.flatMap(({ name }) => name.split("<br>"));
}

// Of a legend in rows. It is an estimate, since measuring would take a second drawing.
export function legendHeight(figure, width) {
  const lines = legendLines(figure), { size } = figure.layout.font;
  const longest = Math.max(0, ...lines.map((line) => line.length));
  const columns = Math.max(1, Math.floor((width - 60) / (CHARACTER * size * longest + 50)));
  return Math.ceil(lines.length / columns) * 1.8 * size;
}

function enlarged(key, value) {
  const grows = { font: "size", tickfont: "size", textfont: "size", marker: "size", line: "width" }[key];
  return typeof value?.[grows] === "number" ? { ...value, [grows]: LARGER * value[grows] } : value;
}

function slide(figure, { title, conditions }, leastWidth) {
  const width = Math.max(SLIDE.width, LARGER * leastWidth);
  const { data, layout } = withWholeLegend(JSON.parse(JSON.stringify(figure), enlarged), width);
  // Plotly reads tags in every text, and users name methods and files.
  const lines = (text, size) =>
    wrapped(text, width - 2 * MARGIN, size).map((line) => line.replaceAll("&", "&amp;").replaceAll("<", "&lt;"));
  const heading = lines(title, TITLE), below = lines(conditions, CONDITIONS);
  const top = 2.5 * MARGIN + 1.3 * CONDITIONS * (heading.length + below.length);
  // Short names stand beside the plot, unless a colour bar does or its labels need the width.
  const names = legendLines({ data, layout });
  const isShort = names.length <= 16 && names.every((line) => line.length <= 28);
  const isBeside = isShort && !leastWidth && !data.some(({ colorbar }) => colorbar);
  const least = top + 300 + (isBeside ? 0 : legendHeight({ data, layout }, width));
  const place = isBeside
    ? { orientation: "v", x: 1.02, xanchor: "left", y: 1, yanchor: "top" }
    : { orientation: "h", x: 0, xanchor: "left", yref: "container", y: 0.01, yanchor: "bottom" };
  const height = Math.max((width * SLIDE.height) / SLIDE.width, least, LARGER * (layout.height ?? 0));
  const margin = { l: 5 * MARGIN, r: 2 * MARGIN, b: (layout.xaxis.visible === false ? 1 : 4) * MARGIN, t: top };
  const text = [`<span style="font-size: ${TITLE}px">${heading.join("<br>")}</span>`, ...below].join("<br>");
  const corner = { x: MARGIN / width, y: 1 - (MARGIN + TITLE) / height, yanchor: "top" };
  return {
    data,
    layout: {
      ...layout, width, height, margin,
      legend: { ...layout.legend, ...place },
      title: { text, font: { size: CONDITIONS }, ...corner },
    },
  };
}

function fileName({ title, conditions }) {
  const words = `${title} ${conditions}`.normalize("NFKC").match(/[\p{L}\d]+(\.\d+)?/gu) ?? ["figure"];
  return words.join("-").replace(/^(.{1,100})-.*(?<=.{101})/, "$1");
}

// A card has the title, the conditions and a button for each format.
export function offerSaving(card, figureNow, leastWidth = 0) {
  for (const button of card.querySelectorAll(".save button")) {
    button.addEventListener("click", () => {
      const figure = slide(figureNow(), card.dataset, leastWidth), format = button.value;
      const { width, height } = figure.layout, scale = format === "png" ? 2 : 1;
      Plotly.downloadImage(figure, { format, width, height, scale, filename: fileName(card.dataset) });
    });
  }
}
