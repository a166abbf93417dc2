"use strict";
const { csrf, root } = document.body.dataset;
const byId = (id) => document.getElementById(id);
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
const counted = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.ask;
  if (question && !confirm(question)) event.preventDefault();
});
if (byId("done")) history.replaceState(null, "", location.pathname);
// A page that comes back from the browser's memory may show a result that has been replaced.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The cases for the board pack stay ticked from one page or search to the next.
function showTicks() {
  const board = byId("board");
  if (!board) return;
  const ticked = JSON.parse(sessionStorage.getItem("board") ?? "[]");
  for (const box of document.querySelectorAll("input[form=board]")) {
    box.checked = ticked.includes(box.value);
    box.onchange = () => save([...ticked.filter((x) => x !== box.value), ...(box.checked ? [box.value] : [])]);
  }
  const save = (numbers) => {
    sessionStorage.setItem("board", JSON.stringify(numbers));
    showTicks();
  };
  byId("ticked").textContent = ticked.length ? ` (${ticked.length})` : "";
  byId("pack").setCustomValidity(ticked.length ? "" : "First tick the cases that it should hold.");
  byId("untick").hidden = !ticked.length;
  byId("untick").onclick = () => save([]);
  board.onformdata = ({ formData }) => {
    formData.delete("case");
    for (const number of ticked) formData.append("case", number);
  };
}
if (document.body.className === "outside") sessionStorage.clear();

function keepLive(live) {
  let shown = live.innerHTML;
  let search = null;
  let turn = 0;

  function swap(fresh) {
    if (fresh.innerHTML === shown) return;
    const focused = live.contains(document.activeElement) && document.activeElement.id;
    const open = [...live.querySelectorAll("details[open]")].map((each) => each.id);
    shown = live.innerHTML = fresh.innerHTML;
    for (const id of open) byId(id)?.setAttribute("open", "");
    if (focused) byId(focused)?.focus({ preventScroll: true });
    if (byId("said")) byId("said").textContent = live.querySelector("[data-say]")?.textContent ?? "";
    showTicks();
  }

  async function refresh(kind) {
    const own = ++turn;
    const options = { headers: { "X-Console": kind }, signal: AbortSignal.timeout(20000) };
    try {
      const answer = await fetch(location.href, search ? { ...options, method: "POST", body: search } : options);
      if ([401, 403, 404].includes(answer.status)) return location.replace(location.pathname);
      if (!answer.ok) throw new Error(answer.statusText);
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      if (own === turn) swap(page.getElementById("live"));
      byId("offline").hidden = true;
    } catch {
      byId("offline").hidden = false;
    }
  }

  byId("search")?.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = new URLSearchParams(new FormData(event.target));
    search = fields.get("search").trim() ? fields : null;
    refresh("search");
  });
  byId("search")?.addEventListener("input", ({ target }) => target.value || target.form.requestSubmit());
  document.addEventListener("visibilitychange", () => document.hidden || refresh("live"));
  (async () => {
    for (;;) {
      await pause(live.querySelector(".spinner, .running, .queued") ? 1 : 3);
      if (!document.hidden) await refresh("live");
    }
  })();
}

// Each file is the body of a request of its own, so the node can stream it to its disk.
async function send(path, file, progressed) {
  for (;;) {
    const request = new XMLHttpRequest();
    request.open("POST", root + path);
    request.setRequestHeader("X-CSRF-Token", csrf);
    request.setRequestHeader("X-Console", "upload");
    request.upload.onprogress = (event) => progressed?.(event.loaded);
    await new Promise((resolve) => {
      request.onloadend = resolve;
      request.send(file);
    });
    const wait = request.getResponseHeader("Retry-After");
    if (!wait) {
      const isJson = request.getResponseHeader("Content-Type")?.includes("json");
      const lost = request.status ? {} : { detail: "It did not reach the node. Choose it again." };
      return isJson ? JSON.parse(request.responseText) : { html: request.responseText, ...lost };
    }
    await pause(Number(wait));
  }
}

function takeImages() {
  const names = { ct: "CT file", outline: "outline", measurement: "measurement", slide: "slide file" };
  const progress = byId("progress");
  let earlier = Promise.resolve();

  async function upload(chosen) {
    const files = chosen.filter((file) => !/^\.|^(DICOMDIR|Thumbs\.db)$/i.test(file.name));
    const [queue, kinds, bytes] = [[...files], {}, new Map()];
    const stay = (event) => event.preventDefault();
    addEventListener("beforeunload", stay);
    byId("refused").replaceChildren();
    byId("refused").hidden = byId("onward").hidden = true;
    byId("sent").textContent = `Sending ${counted(files.length, "file")}. Keep this page open.`;
    Object.assign(progress, { hidden: false, value: 0, max: files.reduce((sum, x) => sum + x.size, 1) });

    async function work() {
      for (let file; (file = queue.shift()); ) {
        const answer = await send("/upload/image", file, (loaded) => {
          progress.value += loaded - (bytes.get(file) ?? 0);
          bytes.set(file, loaded);
        });
        const kind = answer.kind ?? "refused";
        kinds[kind] = (kinds[kind] ?? 0) + 1;
        if (kind === "refused" && kinds.refused <= 20) {
          const line = byId("refused").appendChild(document.createElement("li"));
          const hint = /\.([ct]sv|xls[xm]?)$/i.test(file.name) ? " A clinical table goes in the other box." : "";
          line.textContent = `${file.webkitRelativePath || file.name}: ${answer.detail}${hint}`;
          byId("refused").hidden = false;
        }
      }
    }
    await Promise.all([work(), work(), work()]);
    removeEventListener("beforeunload", stay);
    const taken = Object.keys(names).filter((x) => kinds[x]).map((x) => counted(kinds[x], names[x]));
    byId("sent").textContent = [
      taken.length ? `Received ${taken.join(", ")}.` : "No CT, outline, measurement or slide was received.",
      kinds.other ? `Of no use to the node: ${counted(kinds.other, "DICOM file")}.` : "",
      kinds.refused ? `Not taken: ${counted(kinds.refused, "file")}.` : "",
    ].join(" ");
    progress.hidden = true;
    byId("onward").hidden = !taken.length;
  }
  return (files) => (earlier = earlier.then(() => upload(files)));
}

async function showTable(file, version = "") {
  const preview = byId("preview");
  preview.replaceChildren();
  const answer = await send(`/upload/table?confirm=${version}`, file);
  preview.innerHTML = answer.detail ? '<p class="notice bad" role="alert"></p>' : answer.html;
  if (answer.detail) preview.firstChild.textContent = `${file.name} was not stored. ${answer.detail}`;
  byId("store")?.addEventListener("click", ({ target }) => showTable(file, target.value));
  byId("discard")?.addEventListener("click", () => {
    preview.replaceChildren();
    byId("table").focus();
  });
  preview.focus();
}

async function filesUnder(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, found] = [entry.createReader(), []];
  for (let some; (some = await new Promise((resolve) => reader.readEntries(resolve))).length; ) {
    for (const each of some) found.push(await filesUnder(each));
  }
  return found.flat();
}

function accept(zone, take) {
  zone.onchange = ({ target }) => {
    if (target.files.length) take([...target.files]);
    target.value = ""; // so that the same file can be chosen again
  };
  zone.ondragover = zone.ondragleave = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
  };
  zone.ondrop = async (event) => {
    zone.ondragleave(event);
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const files = (await Promise.all(entries.map(filesUnder))).flat();
    if (files.length) take(files);
  };
}

showTicks();
if (byId("live")) keepLive(byId("live"));
if (byId("drop-images")) {
  accept(byId("drop-images"), takeImages());
  accept(byId("drop-table"), ([file]) => showTable(file));
}
// An answer must not stand beside values that it was not worked out from.
if (byId("answer")) {
  byId("what-if").addEventListener("input", () => {
    byId("answer").innerHTML = '<p class="empty">Press Calculate to see the estimate for these values.</p>';
  });
}
