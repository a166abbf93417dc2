// The review from opening to approval. Whatever fails on the way, the edits stay.
const HEARTBEAT_S = 30;
const CHANGED = "Nothing was approved, because the case has changed since you opened it.";
const KEPT = "Your edits are kept on this page.";

class Review {
  view = new View(byId("canvas"));
  tools = new Tools(this);
  outline = new Outline({});
  ct = null;
  index = 0;
  isHidden = false;
  task = null; // what the node is being waited for
  refusal = "";
  #seen = new Set();
  #described = null;
  #frame = 0;
  #wasUsed = false;
  #isApproved = false;

  async start() {
    wireControls(this);
    new ResizeObserver(() => this.changed()).observe(byId("picture"));
    addEventListener("beforeunload", (event) => this.#hasEdits && event.preventDefault());
    for (const type of ["pointerdown", "keydown", "wheel"]) addEventListener(type, () => (this.#wasUsed = true));
    setInterval(() => this.#beat(), 1000 * HEARTBEAT_S);
    await this.switchTo(Object.fromEntries(new URLSearchParams(location.search)));
    if (this.ct && document.activeElement === document.body) byId("picture").focus({ preventScroll: true });
  }

  get #hasEdits() {
    return this.outline.isEdited && !this.#isApproved;
  }

  get name() {
    return this.ct.names[this.index];
  }

  get hounsfield() {
    const slice = this.slices.get(this.index);
    return slice instanceof Int16Array ? slice : null;
  }

  changed() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.ct) this.#draw();
      else byId("canvas").width = 1;
      showState(this);
    });
  }

  #draw() {
    const { tools, name, hounsfield } = this;
    const { planes, line } = this.isHidden ? { planes: {} } : this.outline.now;
    const radiusMm = tools.isBrush ? tools.radiusMm : undefined;
    this.view.draw({
      hounsfield,
      edges: planes[name],
      line: tools.line ?? (line?.name === name && line.ends),
      cursor: tools.pointer && (tools.isBrush || tools.byKeys) && { point: tools.pointer, tool: tools.tool, radiusMm },
    });
    if (hounsfield && !this.isHidden) this.#seen.add(name);
    if (this.#described !== this.outline.now && !tools.isDragging) {
      this.#described = this.outline.now;
      showExtent(this);
    }
  }

  goTo(index) {
    if (this.task || this.tools.isDragging) return;
    this.tools.dropLine(); // both its ends must be on one slice
    this.#show(index);
  }

  #show(index) {
    this.index = clamp(index, 0, this.ct.names.length - 1);
    this.slices.around(this.index);
  }

  findOutline() {
    const { marked, largest } = this.outline.extent(this.ct);
    if (!marked.length || this.tools.isDragging) return;
    this.tools.dropLine();
    this.#show(largest);
    this.view.frame(this.outline.now.planes[this.name]);
  }

  // Undo or redo. A change that could not be seen here brings its slice up.
  step(by) {
    if (this.task || this.tools.isDragging) return;
    const before = this.outline.now.planes;
    this.outline.go(by);
    this.isHidden = false;
    const differs = (name) => before[name] !== this.outline.now.planes[name];
    if (!differs(this.name) && this.ct.names.some(differs)) this.goTo(this.ct.names.findIndex(differs));
  }

  async #attempt(task, work, explain = this.#explain) {
    if (this.task) return;
    this.task = task;
    complain("");
    this.changed();
    try {
      await work();
    } catch (error) {
      await explain.call(this, error);
    }
    this.task = this.tools.line = null;
    this.changed();
  }

  #explain(error) {
    const kept = this.#hasEdits ? ` ${KEPT}` : "";
    if (error.status === 401) return complain(`Your session has ended.${kept} Log in, then come back and go on.`, { needsLogin: true });
    if (!this.opened) return (this.refusal = error.message);
    complain(error.message + (error.status === 409 ? "" : kept));
  }

  async #notApproved(error) {
    this.#explain(error);
    if (error.status === 409) await this.#catchUp().catch((next) => this.#explain(next));
  }

  // If the case has changed, show it as it now is, under the person's edits.
  async #catchUp() {
    const { series, outline, version, events } = this.opened;
    if ((await askSession()).version === version) return;
    const fresh = await (await ask("opening", { series, outline })).json();
    const known = new Set(events.map(([id]) => id));
    const changes = fresh.events.filter(([id]) => !known.has(id)).map(([, words]) => words);
    if (!this.#hasEdits) {
      this.#open(fresh);
      return complain(`${CHANGED} The page now shows it as it is. Check it, and approve again.`, { changes });
    }
    const names = new Set(fresh.ct?.names);
    const fits = ({ planes }) => Object.keys(planes).every((name) => names.has(name));
    if (String(fresh.ct?.size) !== String(this.ct.size) || !this.outline.steps.every(fits)) {
      return complain(`${CHANGED} ${fresh.refusal ?? "Slices under the outline have left the case."} ${KEPT}`, { changes });
    }
    if (fresh.outline !== outline) this.outline.rebase(fresh.planes);
    const { name } = this;
    this.#take(fresh);
    this.view.spacing = fresh.ct.spacing;
    this.#show(fresh.ct.names.indexOf(name));
    complain(`${CHANGED} ${KEPT} If they still hold, approve again.`, { changes });
  }

  #take(opened) {
    const { ct = null, refusal = "" } = opened;
    if (ct && ct.fingerprint !== this.ct?.fingerprint) {
      this.slices = new Slices(opened, () => this.changed(), (error) => this.#explain(error));
    }
    Object.assign(this, { opened, ct, refusal });
    this.#described = null;
    showOpening(opened);
  }

  #open(opened) {
    this.outline = new Outline(opened.planes ?? {});
    this.#seen.clear();
    this.#take(opened);
    if (!this.ct) return;
    this.view.open(this.ct);
    if (Object.keys(opened.planes).length) return this.findOutline();
    this.#show(Math.floor(this.ct.names.length / 2));
    if (byId("approve")) this.tools.choose("line");
  }

  async switchTo(wanted) {
    if (!this.#hasEdits || confirm("Open that one, and lose your edits?")) {
      await this.#attempt("Opening the CT…", async () => this.#open(await (await ask("opening", wanted)).json()));
    }
    if (this.opened) [byId("series").value, byId("outlines").value] = [this.opened.series, this.opened.outline];
  }

  draft(ends) {
    const { name, index, ct, opened } = this;
    const query = [["series", opened.series], ["ct", ct.fingerprint], ["index", index], ...ends.flat().map((x) => ["ends", x])];
    return this.#attempt("Drafting the outline…", async () => {
      const answer = await ask("draft", query, { token: (await askSession()).csrf });
      this.outline.add({ planes: await answer.json(), line: { name, ends } });
      this.#seen.clear();
    });
  }

  approve() {
    const { ct, opened, outline } = this;
    return this.#attempt("One moment…", async () => {
      const [{ csrf: token, user }, extent] = [await askSession(), outline.extent(ct)];
      const unseen = extent.marked.filter((index) => !this.#seen.has(ct.names[index])).length;
      const question = [
        `Approve this outline as ${user}?`,
        describe(extent) + (unseen ? ` You have not looked at ${unseen} of its slices.` : ""),
        "It replaces every other outline on this series and goes to the PACS. The report will name you.",
      ];
      if (extent.marked.length && !confirm(question.join("\n\n"))) return;
      this.task = "Approving…";
      this.changed();
      const body = JSON.stringify({ series: opened.series, ct: ct.fingerprint, size: ct.size, planes: outline.now.planes });
      await ask("approval", { version: opened.version }, { token, body });
      this.#isApproved = true;
      location.assign(`${casePath}?done=approved`);
      await new Promise(() => {}); // nothing more can be edited while the page goes
    }, this.#notApproved);
  }

  // Brushing asks the node for nothing, but it is use, and keeps the session alive.
  async #beat() {
    const kind = this.#wasUsed ? "review" : "live";
    this.#wasUsed = false;
    const error = await askSession(kind).then(() => null, (failure) => failure);
    byId("offline").hidden = !error || Boolean(error.status);
    if (!error && !byId("log-in").hidden) complain("");
    if (!error && this.ct) this.slices.around(this.index);
    if (![401, 403, 404].includes(error?.status)) return;
    if (!this.#hasEdits) location.reload();
    else if (byId("trouble").hidden) this.#explain(error);
  }
}

new Review().start();
