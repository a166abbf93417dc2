// What the mouse, a finger and the keys do on the picture.
const WHEEL_A_SLICE = 40;
const LEAST_DRAG = 5; // screen pixels; anything less is a click

class Tools {
  tool = "move";
  pointer = null;
  byKeys = false;
  line = null; // while it is being drawn, or drafted from
  #drag = null;
  #wheeled = 0;

  constructor(review) {
    this.review = review;
    const on = (type, listener) =>
      byId("picture").addEventListener(type, (event) => {
        if (!review.ct) return;
        listener.call(this, event);
        review.changed();
      }, { passive: false });
    on("pointerdown", this.#down);
    on("pointermove", this.#moved);
    on("pointerup", this.#up);
    on("lostpointercapture", () => (this.#drag = null));
    on("pointerleave", () => (this.pointer = null));
    on("contextmenu", (event) => event.preventDefault());
    on("wheel", this.#wheel);
    on("keydown", this.#key);
  }

  get isDragging() {
    return Boolean(this.#drag);
  }

  get radiusMm() {
    return byId("brush").valueAsNumber / 2;
  }

  get isBrush() {
    return this.tool === "add" || this.tool === "erase";
  }

  choose(tool) {
    this.tool = tool;
    this.dropLine();
  }

  dropLine() {
    if (!this.review.task) this.line = null;
  }

  // Each of these begins a drag, and returns what takes its points.
  #begin(tool, start, event) {
    const { review } = this;
    const { view } = review;
    if (tool === "move") return (point) => view.move(start, point);
    if (tool === "window") {
      const { width, level } = view;
      const speed = Math.max(width / 400, 0.5);
      return (_, { clientX, clientY }) =>
        view.setWindow(width + 2 * speed * (clientX - event.clientX), level + speed * (clientY - event.clientY));
    }
    if (review.task || !review.hounsfield) return null;
    review.isHidden = false;
    if (tool !== "line") return review.outline.stroke(review.ct, review.name, this.radiusMm, Number(tool === "add"));
    this.line ??= [start, start];
    return () => {};
  }

  #point(point) {
    this.pointer = point;
    if (this.line && !this.review.task) this.line[1] = point;
  }

  // A line is one drag, or two clicks.
  #endLine() {
    const { view, ct, task } = this.review;
    if (this.line && !task && lengthMm(this.line, ct.spacing) * view.scale >= LEAST_DRAG) this.review.draft(this.line);
  }

  #down(event) {
    if (this.#drag || !event.isPrimary) return;
    event.currentTarget.focus({ preventScroll: true });
    const tool = [this.tool, "move", "window"][event.button];
    if (event.button === 1) event.preventDefault(); // or the browser would scroll
    const follow = tool && this.#begin(tool, this.review.view.pointAt(event), event);
    if (!follow) return;
    this.#drag = { tool, follow };
    event.currentTarget.setPointerCapture(event.pointerId);
    this.#moved(event);
  }

  #moved(event) {
    if (!event.isPrimary) return;
    this.#drag?.follow(this.review.view.pointAt(event), event);
    this.#point(this.review.view.pointAt(event));
    this.byKeys = false;
  }

  #up(event) {
    if (!event.isPrimary) return;
    if (this.#drag?.tool === "line") this.#endLine();
    this.#drag = null;
  }

  #wheel(event) {
    event.preventDefault();
    event.currentTarget.focus({ preventScroll: true }); // so that the next key is not typed into a field
    const by = event.deltaY * (event.deltaMode ? WHEEL_A_SLICE : 1);
    if (event.ctrlKey || event.metaKey) {
      this.review.view.zoomBy(Math.exp(-clamp(by, -25, 25) / 125), this.review.view.pointAt(event));
    } else if (Math.abs((this.#wheeled += by)) >= WHEEL_A_SLICE) {
      this.review.goTo(this.review.index - Math.sign(this.#wheeled));
      this.#wheeled = 0;
    }
  }

  #key(event) {
    const { view, ct } = this.review;
    const step = event.shiftKey && { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (this.#drag || !(step || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    event.stopPropagation();
    const from = this.pointer ?? view.centre;
    this.#point(from.map((each, axis) => clamp(Math.floor(each) + (step ? step[axis] : 0), 0, ct.size[axis] - 1) + 0.5));
    this.byKeys = true;
    if (!view.shows(this.pointer)) view.move(this.pointer, view.centre);
    if (step || !(this.isBrush || this.tool === "line")) return;
    this.#begin(this.tool, this.pointer)?.(this.pointer);
    this.#endLine();
  }
}
