// Draws a slice with its outline. `matrix` alone says where a pixel lies on the screen.
const COLOURS = { outline: "#ffc933", wash: "#ffc9331c", line: "#5fd8ff", add: "#7dff9b", erase: "#ff8080" };
const MOST_ZOOM = 40;
const LEAST_FIELD_MM = 160;

// The letters of the patient's sides that a direction in LPS points to.
function sidesOf(direction) {
  const parts = direction.map((part, axis) => [Math.abs(part), ["RL", "AP", "FH"][axis][Number(part > 0)]]);
  return parts.filter(([share]) => share > 0.25).sort((a, b) => b[0] - a[0]).map(([, letter]) => letter).join("");
}

function borderOf(edges, size) {
  const [columns, pixels, border] = [size[0], pixelsOf(edges, size), new Path2D()];
  const [inside, low, high] = [new Path2D(), [...size], [0, 0]];
  const side = (x, y, dx, dy) => {
    border.moveTo(x, y);
    border.lineTo(x + dx, y + dy);
  };
  for (const [start, stop] of runsOf(edges)) {
    for (let at = start, from = 0; at < stop; at++) {
      const [x, y] = [at % columns, Math.floor(at / columns)];
      if (!pixels[at - columns]) side(x, y, 1, 0);
      if (!pixels[at + columns]) side(x, y + 1, 1, 0);
      if (at === start || x === 0) side((from = x), y, 0, 1);
      if (at === stop - 1 || x === columns - 1) {
        side(x + 1, y, 0, 1);
        inside.rect(from, y, x + 1 - from, 1);
        [low[0], low[1], high[0], high[1]] = [Math.min(low[0], from), Math.min(low[1], y), Math.max(high[0], x + 1), y + 1];
      }
    }
  }
  return { edges, border, inside, low, high };
}

class View {
  width = 400;
  level = 40;
  #grey = {};
  #shape = {};

  constructor(canvas) {
    this.canvas = canvas;
    this.slice = document.createElement("canvas");
  }

  open({ size, spacing }) {
    Object.assign(this, { size, spacing });
    [this.slice.width, this.slice.height] = size;
    this.#grey = this.#shape = {};
    this.fit();
  }

  get box() {
    return this.canvas.getBoundingClientRect();
  }

  // Screen pixels to a millimetre.
  get scale() {
    const { box, size, spacing } = this;
    return this.zoom * Math.min(box.width / (size[0] * spacing[0]), box.height / (size[1] * spacing[1]));
  }

  get matrix() {
    const { box, scale, spacing, centre } = this;
    const middle = new DOMMatrix().translate(box.width / 2, box.height / 2);
    return middle.scale(scale * spacing[0], scale * spacing[1]).translate(-centre[0], -centre[1]);
  }

  pointAt({ clientX, clientY }) {
    const { x, y } = this.matrix.inverse().transformPoint({ x: clientX - this.box.x, y: clientY - this.box.y });
    return [x, y];
  }

  shows([x, y]) {
    const on = this.matrix.transformPoint({ x, y });
    return on.x >= 0 && on.y >= 0 && on.x <= this.box.width && on.y <= this.box.height;
  }

  fit() {
    this.zoom = 1;
    this.centre = this.size.map((length) => length / 2);
  }

  // Brings a plane of the outline to the middle, with room around it.
  frame(edges) {
    const { low, high } = borderOf(edges, this.size);
    const fieldMm = Math.max(2 * lengthMm([low, high], this.spacing), LEAST_FIELD_MM);
    this.fit();
    const zoom = Math.min(this.box.width, this.box.height) / fieldMm / this.scale;
    if (zoom > 1) Object.assign(this, { zoom, centre: low.map((each, axis) => (each + high[axis]) / 2) });
  }

  move(from, to) {
    this.centre = this.centre.map((each, axis) => clamp(each + from[axis] - to[axis], 0, this.size[axis]));
  }

  // The point `about` stays where it is.
  zoomBy(factor, about = this.centre) {
    const zoom = clamp(this.zoom * factor, 0.5, MOST_ZOOM);
    this.move(about.map((each, axis) => each + ((this.centre[axis] - each) * this.zoom) / zoom), this.centre);
    this.zoom = zoom;
  }

  setWindow(width, level) {
    this.width = clamp(Math.round(width), 1, 10000);
    this.level = clamp(Math.round(level), -5000, 5000);
  }

  #inGrey(hounsfield) {
    const { width, level } = this;
    if (this.#grey.hounsfield !== hounsfield || this.#grey.width !== width || this.#grey.level !== level) {
      const image = new ImageData(...this.size);
      const { data } = image;
      for (let at = 0; at < hounsfield.length; at++) {
        data[4 * at] = data[4 * at + 1] = data[4 * at + 2] = 255 * ((hounsfield[at] - level) / width + 0.5);
        data[4 * at + 3] = 255;
      }
      this.slice.getContext("2d").putImageData(image, 0, 0);
      this.#grey = { hounsfield, width, level };
    }
    return this.slice;
  }

  draw({ hounsfield, edges, line, cursor }) {
    const { box, canvas, matrix } = this;
    [canvas.width, canvas.height] = [box.width, box.height].map((each) => Math.round(each * devicePixelRatio));
    if (!hounsfield || !canvas.width || !canvas.height) return;
    const pen = canvas.getContext("2d");
    const onScreen = new DOMMatrix().scale(canvas.width / box.width, canvas.height / box.height).multiply(matrix);
    const trace = (path, colour) => {
      const placed = new Path2D();
      placed.addPath(path, onScreen);
      pen.resetTransform();
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 * devicePixelRatio, lineCap: "square" });
      pen.stroke(placed);
    };
    const ring = ([x, y], radiusMm, colour) => {
      const path = new Path2D();
      path.ellipse(x, y, radiusMm / this.spacing[0], radiusMm / this.spacing[1], 0, 0, 2 * Math.PI);
      trace(path, colour);
    };
    pen.setTransform(onScreen);
    pen.drawImage(this.#inGrey(hounsfield), 0, 0);
    if (edges) {
      if (this.#shape.edges !== edges) this.#shape = borderOf(edges, this.size);
      pen.fillStyle = COLOURS.wash;
      pen.fill(this.#shape.inside);
      trace(this.#shape.border, COLOURS.outline);
    }
    if (line) {
      trace(new Path2D(`M${line.join("L")}`), COLOURS.line);
      for (const end of line) ring(end, 3 / this.scale, COLOURS.line);
    }
    if (cursor) ring(cursor.point, cursor.radiusMm ?? 5 / this.scale, COLOURS[cursor.tool] ?? COLOURS.line);
  }
}
