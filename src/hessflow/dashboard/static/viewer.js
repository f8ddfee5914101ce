// The structure in 3D, with the chosen mode or the reaction path in motion.
import { offerSaving } from "./saving.js";

const FRAMES = 8; // from rest to either turning point
const INTERVAL = 60, REST = 700; // ms between frames, and at a calculated geometry of a path
const BELOW = 1.5; // Å under the adsorbate is the middle of the view
const PICTURE = { width: 1600, height: 800 };
// Hydrogen's usual white would vanish against the page.
const colorscheme = { prop: "elem", map: { ...$3Dmol.elementColors.Jmol, H: 0x9fd3f5 } };
const BALL_AND_STICK = { sphere: { scale: 0.33, colorscheme }, stick: { radius: 0.14, colorscheme } };
const SPACE_FILLING = { sphere: { scale: 0.75, colorscheme: "Jmol" } };
const [card, box, modeChoice, play, slider] = ["structure", "viewer", "mode", "play", "frame"].map(
  (id) => document.getElementById(id),
);
const scene = JSON.parse(box.dataset.scene);
const prefersRest = matchMedia("(prefers-reduced-motion: reduce)").matches;

function xyz(indices, positions, shifts) {
  const line = (atom, n) => [scene.symbols[atom], ...positions[atom], ...(shifts?.[n] ?? [])];
  return `${indices.length}\n\n${indices.map((atom, n) => line(atom, n).join(" ")).join("\n")}\n`;
}

function createViewer() {
  // The card shows through, so the view is as light or dark as the page.
  const viewer = $3Dmol.createViewer(box, { backgroundColor: "white", backgroundAlpha: 0 });
  const still = [...scene.symbols.keys()].filter((atom) => !scene.moving.includes(atom));
  // Each move of the camera redraws, so it moves while there is nothing to draw.
  const aim = scene.positions.map(([x, y, z]) => [x, y, still.length ? z - BELOW : z]);
  viewer.addModel(xyz(scene.moving.length ? scene.moving : still, aim), "xyz");
  viewer.zoomTo();
  viewer.setSlab(-100, 100);
  viewer.rotate(-65, "x");
  if (scene.moving.length) viewer.zoom(still.length ? (scene.path ? 1 : 1.2) : 2);

  function show(positions, swings) {
    viewer.stopAnimate();
    viewer.removeAllModels();
    if (still.length) viewer.addModel(xyz(still, positions), "xyz", { assignBonds: false }).setStyle({}, SPACE_FILLING);
    const molecule = scene.moving.length && viewer.addModel(xyz(scene.moving, positions, swings), "xyz");
    if (molecule) molecule.setStyle({}, BALL_AND_STICK);
    if (swings) {
      molecule.vibrate(FRAMES, 1, true);
      viewer.animate({ loop: "backAndForth", interval: INTERVAL });
    }
    viewer.render();
  }

  // As a figure, to be titled and saved like the plots
  function picture() {
    viewer.setWidth(PICTURE.width).setHeight(PICTURE.height).render();
    const image = { source: viewer.pngURI(), sizex: 1, sizey: 1, x: 0.5, y: 0.5, xanchor: "center", yanchor: "middle" };
    viewer.resize();
    const hidden = { visible: false }, font = { family: "Arial, Helvetica, sans-serif", size: 12, color: "#1f2933" };
    return { data: [], layout: { images: [image], xaxis: hidden, yaxis: hidden, font } };
  }

  return { show, picture };
}

// Returns a function that plays or stops the path, which runs to and fro.
function createPlayer(show) {
  const { atoms, shifts, calculated } = scene.path;
  let timer, direction = 1;

  function showFrame() {
    const frame = slider.valueAsNumber, positions = [...scene.positions];
    atoms.forEach((atom, n) => (positions[atom] = positions[atom].map((x, axis) => x + shifts[frame][n][axis])));
    show(positions);
    card.querySelector("output").value = calculated[frame] ?? "interpolated";
    card.dataset.title = `Reaction path: ${calculated[frame] ?? "an interpolated frame"}`;
  }

  function advance() {
    if (!shifts[slider.valueAsNumber + direction]) direction *= -1;
    slider.valueAsNumber += direction;
    setPlaying(true);
  }

  function setPlaying(isPlaying) {
    clearTimeout(timer);
    showFrame();
    play.textContent = isPlaying ? "Pause" : "Play";
    const isStop = calculated[slider.valueAsNumber]?.startsWith("image") === false;
    timer = isPlaying ? setTimeout(advance, isStop ? REST : INTERVAL) : null;
  }

  slider.value = prefersRest ? Math.max(0, calculated.findIndex((name) => name?.startsWith("saddle"))) : 0;
  slider.addEventListener("input", () => setPlaying(false));
  play.addEventListener("click", () => setPlaying(!timer));
  return setPlaying;
}

function start() {
  const { show, picture } = createViewer();
  const setPlaying = scene.path && createPlayer(show);

  function showChosen() {
    const isPath = modeChoice?.value === "path";
    card.classList.toggle("shows-path", isPath);
    setPlaying?.(isPath && !prefersRest);
    if (isPath) return;
    show(scene.positions, scene.modes[modeChoice?.value - 1]);
    card.dataset.title = modeChoice?.value > 0 ? `Structure in ${modeChoice.selectedOptions[0].text}` : "Structure";
  }

  showChosen();
  offerSaving(card, picture);
  modeChoice?.addEventListener("change", () => {
    showChosen();
    const url = new URL(location);
    url.searchParams.set("mode", (document.querySelector("[name=mode]").value = modeChoice.value));
    history.replaceState(null, "", url);
  });
}

const usual = scene.path ? "path" : prefersRest ? "0" : "1";
const asked = new URLSearchParams(location.search).get("mode");
if (modeChoice) modeChoice.value = [...modeChoice.options].some(({ value }) => value === asked) ? asked : usual;

if (document.createElement("canvas").getContext("webgl2")) {
  start();
} else {
  box.textContent = "The 3D view needs WebGL, which is off in this browser.";
  card.querySelector(".save").remove();
}
