// Asks the node, and keeps the slices that it has sent.
const casePath = byId("review").dataset.case;
const KEPT_BYTES = 256 * 2 ** 20;
const BATCHES_AHEAD = 2;

// Throws an error with the node's own words, and its `status` if it answered.
async function ask(path, query = {}, { kind = "review", token, body } = {}) {
  const address = `${casePath}/review/${path}?${new URLSearchParams(query)}`;
  const headers = { "X-Console": kind, ...(token && { "X-CSRF-Token": token }) };
  const answer = await fetch(address, { headers, body, method: token ? "POST" : "GET" }).catch(() => {
    throw new Error("The node does not answer.");
  });
  if (answer.ok) return answer;
  const { detail = `The node's answer was ${answer.status}.` } = await answer.json().catch(() => ({}));
  throw Object.assign(new Error(detail), { status: answer.status });
}

const askSession = async (kind) => (await ask("session", {}, { kind })).json();

// Fetches one batch at a time: the one on screen, then its neighbours.
class Slices {
  batches = new Map();
  here = 0;
  isBusy = false;
  failure = null;

  constructor({ series, ct }, arrived, failed) {
    Object.assign(this, { series, ct, arrived, failed });
  }

  // Hounsfield units row by row, or why there are none, or nothing yet.
  get(index) {
    const { batch } = this.ct;
    return this.batches.get(Math.floor(index / batch))?.[index % batch] ?? this.failure;
  }

  async around(index) {
    this.here = Math.floor(index / this.ct.batch);
    if (this.isBusy) return;
    this.isBusy = true;
    try {
      for (let number; (number = this.#next()) !== undefined; this.arrived()) {
        this.batches.set(number, await this.#load(number));
        this.failure = null;
        this.#forgetFurthest();
      }
    } catch (error) {
      if (this.failure !== error.message) this.failed(error);
      this.failure = error.message;
      this.arrived();
    } finally {
      this.isBusy = false;
    }
  }

  #next() {
    const near = [...Array(BATCHES_AHEAD + 1).keys()].flatMap((by) => [this.here + by, this.here - by]);
    return near.find((x) => x >= 0 && x * this.ct.batch < this.ct.names.length && !this.batches.has(x));
  }

  async #load(batch) {
    const answer = await ask("slices", { series: this.series, ct: this.ct.fingerprint, batch });
    const bytes = new Uint8Array(await answer.arrayBuffer());
    const start = bytes.indexOf(10) + 1;
    const values = new Int16Array(bytes.buffer.slice(start));
    const count = this.ct.size[0] * this.ct.size[1];
    let at = 0;
    const faults = JSON.parse(new TextDecoder().decode(bytes.subarray(0, start)));
    return faults.map((fault) => fault ?? values.subarray(at, (at += count)));
  }

  #forgetFurthest() {
    const most = Math.floor(KEPT_BYTES / (2 * this.ct.batch * this.ct.size[0] * this.ct.size[1]));
    const nearestFirst = [...this.batches.keys()].sort((a, b) => Math.abs(a - this.here) - Math.abs(b - this.here));
    for (const number of nearestFirst.slice(most)) this.batches.delete(number);
  }
}
