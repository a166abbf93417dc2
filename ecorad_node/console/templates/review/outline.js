"use strict";
// The outline being edited. A plane is held as the node sends it: as the edges of its runs.
// Points are [x, y] in pixels from the slice's corner, so a pixel's centre is at a half.
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function* runsOf(edges = []) {
  for (let at = 0; at < edges.length; at += 2) yield [edges[at], edges[at + 1]];
}

function pixelsOf(edges, [columns, rows]) {
  const pixels = new Uint8Array(columns * rows);
  for (const [start, stop] of runsOf(edges)) pixels.fill(1, start, stop);
  return pixels;
}

function edgesOf(pixels) {
  const edges = [];
  for (let at = pixels.indexOf(1); at >= 0; at = pixels.indexOf(1 - (edges.length % 2), at)) edges.push(at);
  return edges.length % 2 ? [...edges, pixels.length] : edges;
}

const areaOf = (edges) => [...runsOf(edges)].reduce((sum, [start, stop]) => sum + stop - start, 0);
const lengthMm = ([from, to], spacing) => Math.hypot(...spacing.map((mm, axis) => mm * (to[axis] - from[axis])));

// Sets the pixel under `to`, and each whose centre a round brush passes over. True if any changed.
function sweep(pixels, { size, spacing }, from, to, radiusMm, value) {
  const [[left, right], [top, bottom]] = spacing.map((mm, axis) => [
    Math.max(Math.floor(Math.min(from[axis], to[axis]) - radiusMm / mm), 0),
    Math.min(Math.floor(Math.max(from[axis], to[axis]) + radiusMm / mm), size[axis] - 1),
  ]);
  const [dx, dy] = spacing.map((mm, axis) => mm * (to[axis] - from[axis]));
  const [underX, underY] = to.map(Math.floor);
  let changed = false;
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      const [px, py] = [(x + 0.5 - from[0]) * spacing[0], (y + 0.5 - from[1]) * spacing[1]];
      const along = clamp((px * dx + py * dy) / (dx * dx + dy * dy || 1), 0, 1);
      if (Math.hypot(px - along * dx, py - along * dy) <= radiusMm || (x === underX && y === underY)) {
        changed ||= pixels[y * size[0] + x] !== value;
        pixels[y * size[0] + x] = value;
      }
    }
  }
  return changed;
}

// Each step has its planes by their slices' names, and the line that they were drafted from.
class Outline {
  constructor(planes) {
    this.steps = [{ planes, line: null }];
    this.at = 0;
  }

  get now() {
    return this.steps[this.at];
  }

  get isEdited() {
    return this.at > 0;
  }

  add(step) {
    this.steps.splice(++this.at, Infinity, step);
  }

  go(by) {
    this.at = clamp(this.at + by, 0, this.steps.length - 1);
  }

  // Another outline has become the stored one. It can be reached by undoing everything.
  rebase(planes) {
    this.steps.unshift({ planes, line: null });
    this.at++;
  }

  // Returns what takes each next point. A whole stroke is one step.
  stroke(ct, name, radiusMm, value) {
    const [before, pixels] = [this.now, pixelsOf(this.now.planes[name], ct.size)];
    let last = null;
    return (point) => {
      if (sweep(pixels, ct, last ?? point, point, radiusMm, value)) {
        if (this.now !== before) this.go(-1);
        const planes = { ...before.planes, [name]: edgesOf(pixels) };
        if (!planes[name].length) delete planes[name];
        this.add({ ...before, planes });
      }
      last = point;
    };
  }

  // The marked slices' indices, the largest of them, how many lie empty between, and the volume.
  extent({ names, heights, spacing }) {
    const areas = names.map((name) => areaOf(this.now.planes[name]));
    const marked = [...areas.keys()].filter((index) => areas[index]);
    const stepMm = (index) => {
      const steps = [heights[index] - heights[index - 1], heights[index + 1] - heights[index]].filter(Boolean);
      return steps.length ? Math.min(...steps) : 0;
    };
    return {
      marked,
      largest: areas.indexOf(Math.max(...areas)),
      skipped: marked.length && marked.at(-1) - marked[0] + 1 - marked.length,
      ml: (marked.reduce((sum, index) => sum + areas[index] * stepMm(index), 0) * spacing[0] * spacing[1]) / 1000,
    };
  }
}
