// The controls and the words around the picture.
const HINTS = {
  window: "Drag sideways for width, up and down for level",
  line: "Drag along the tumour's longest diameter, on its largest slice",
};
const SLICE_KEYS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10, End: Infinity, Home: -Infinity };
const toolButtons = document.querySelectorAll("button[data-tool]");
const presets = document.querySelectorAll("button[data-width]");

// Text that is set again would be read out again.
function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function list(id, lines) {
  byId(id).replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  byId(id).hidden = !lines.length;
}

function offer(id, choices, chosen) {
  byId(id).replaceChildren(...choices.map(([uid, label]) => new Option(label, uid, false, uid === chosen)));
  byId(id).parentElement.hidden = choices.length < 2;
}

function complain(cause, { changes = [], needsLogin = false } = {}) {
  byId("trouble").hidden = !cause;
  byId("cause").textContent = cause;
  list("changes", changes);
  byId("log-in").hidden = !needsLogin;
}

function describe({ marked, skipped, ml }) {
  if (!marked.length) return "No slice is outlined.";
  const where = marked.length > 1 ? `slices ${marked[0] + 1} to ${marked.at(-1) + 1}` : `slice ${marked[0] + 1}`;
  return `${ml.toFixed(1)} ml, on ${where}.${skipped ? ` It skips ${counted(skipped, "slice")} between them.` : ""}`;
}

function showOpening({ series, allSeries, outline, outlines, notes, ct }) {
  offer("series", allSeries, series);
  offer("outlines", outlines, outline);
  list("notes", notes);
  for (const [axis, ends] of [["left", "right"], ["top", "bottom"]].entries()) {
    for (const [end, side] of ends.entries()) say(`at-${side}`, ct ? sidesOf(ct.axes[axis].map((x) => (end ? x : -x))) : "");
  }
  for (const id of ["at-slice", "at-window", "at-pointer", "at-hint", "origin", "extent"]) say(id, "");
  byId("slice").max = ct ? ct.names.length - 1 : 0;
}

function showExtent({ ct, outline, opened }) {
  const extent = outline.extent(ct);
  say("extent", describe(extent));
  const stored = new Map(opened.outlines).get(opened.outline);
  say("origin", stored ? `${outline.isEdited ? "In place of: " : ""}${stored}` : new Map(opened.allSeries).get(opened.series));
  const [words, kind] = outline.isEdited ? ["Edited, not saved", "needs-review"] : opened.reviewed ? ["Reviewed", "reported"] : ["Unreviewed", "needs-review"];
  Object.assign(byId("standing"), { textContent: words, className: `badge ${kind}`, hidden: !opened.outline && !outline.isEdited });
  // Two columns a slice, since the slider's ends are at the middles of the first and the last.
  byId("marks").width = Math.max(2 * (ct.names.length - 1), 1);
  const pen = byId("marks").getContext("2d");
  pen.fillStyle = COLOURS.outline;
  const least = Math.ceil(ct.names.length / 200);
  for (const index of extent.marked) pen.fillRect(2 * index - least, 0, 2 * least, 1);
}

function showState(review) {
  const { ct, view, tools, outline, index, task } = review;
  const slice = ct && review.slices.get(index);
  const curtain = task ?? (ct ? (review.hounsfield ? "" : slice ?? "Loading the slice…") : review.refusal);
  say("curtain", curtain);
  byId("curtain").hidden = !curtain;
  for (const id of ["toolbar", "viewing", "slice"]) byId(id).disabled = !ct;
  byId("approve")?.toggleAttribute("disabled", !ct);
  byId("standing").hidden ||= !ct;
  if (!ct) return;

  for (const each of toolButtons) each.ariaPressed = each.dataset.tool === tools.tool;
  for (const each of presets) each.ariaPressed = Number(each.dataset.width) === view.width && Number(each.dataset.level) === view.level;
  for (const name of ["width", "level"]) if (document.activeElement !== byId(name)) byId(name).value = view[name];
  byId("picture").dataset.tool = tools.tool;
  byId("hide").ariaPressed = review.isHidden;
  byId("undo").disabled = !outline.isEdited;
  byId("redo").disabled = outline.at === outline.steps.length - 1;
  say("brush-mm", (byId("brush").ariaValueText = `${2 * tools.radiusMm} mm`));

  const place = `Slice ${index + 1} of ${ct.names.length}`;
  Object.assign(byId("slice"), { value: index, ariaValueText: place + (outline.now.planes[review.name] ? ", outlined" : "") });
  say("spoken", document.activeElement === byId("picture") ? byId("slice").ariaValueText : "");
  say("at-slice", `${place}\n${ct.images[index] ? `Image ${ct.images[index]} · ` : ""}${ct.heights[index].toFixed(1)} mm`);
  say("at-window", `W ${view.width} · L ${view.level} · ${view.zoom.toFixed(1)}×`);
  say("at-hint", tools.line ? `${lengthMm(tools.line, ct.spacing).toFixed(1)} mm` : review.isHidden ? "The outline is hidden" : HINTS[tools.tool] ?? "");
  const [x, y] = (tools.pointer ?? [-1, -1]).map(Math.floor);
  const value = x >= 0 && x < ct.size[0] ? review.hounsfield?.[y * ct.size[0] + x] : undefined;
  say("at-pointer", value === undefined ? "" : `${value} HU`);
}

function wireControls(review) {
  const { view, tools } = review;
  const on = (element, type, act) =>
    element?.addEventListener(type, (event) => {
      act(event.target, event);
      review.changed();
    });
  for (const each of toolButtons) on(each, "click", () => tools.choose(each.dataset.tool));
  for (const each of presets) on(each, "click", () => view.setWindow(each.dataset.width, each.dataset.level));
  for (const [id, act] of Object.entries({
    undo: () => review.step(-1),
    redo: () => review.step(1),
    hide: () => (review.isHidden = !review.isHidden),
    "zoom-in": () => view.zoomBy(1.25, tools.pointer ?? undefined),
    "zoom-out": () => view.zoomBy(0.8, tools.pointer ?? undefined),
    fit: () => view.fit(),
    find: () => review.findOutline(),
    approve: () => review.approve(),
    dismiss: () => (complain(""), byId("picture").focus()),
  })) on(byId(id), "click", act);
  on(byId("slice"), "input", (slider) => review.goTo(slider.valueAsNumber));
  on(byId("brush"), "input", () => {});
  on(byId("width"), "input", ({ value }) => value && view.setWindow(value, view.level));
  on(byId("level"), "input", ({ value }) => value && view.setWindow(view.width, value));
  on(byId("review"), "focusout", () => {});
  on(byId("series"), "change", ({ value }) => review.switchTo({ series: value }));
  on(byId("outlines"), "change", ({ value }) => review.switchTo({ series: review.opened.series, outline: value }));

  on(byId("review"), "keydown", (target, event) => {
    if (!review.ct || event.altKey || target.matches("select, [type=number]")) return;
    const { key, shiftKey } = event;
    const letter = key === "=" ? "+" : key.toUpperCase();
    const shortcut = event.ctrlKey || event.metaKey ? `Control+${shiftKey && letter === "Z" ? "Y" : letter}` : letter;
    const button = [...byId("review").querySelectorAll("[aria-keyshortcuts]")].find((x) => x.ariaKeyShortcuts === shortcut);
    if (button) button.click();
    else if (key in SLICE_KEYS && !target.matches("input")) review.goTo(review.index + SLICE_KEYS[key]);
    else if (key === "[" || key === "]") byId("brush").stepUp((key === "]" ? 1 : -1) * Math.ceil(tools.radiusMm / 2));
    else if (key === "Escape") (tools.dropLine(), complain(""));
    else return;
    event.preventDefault();
  });
}
