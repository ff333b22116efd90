// The search page. Whatever comes from a file or from the server enters it as text, never as markup.

const HITS_AT_A_TIME = 48;
const GROUPS_AT_A_TIME = 25;
const POLL_MILLISECONDS = 3000;
const FILTERS = ["not", "under", "kind", "since", "until"];
const NOUNS = { picture: "image", video: "video", sound: "recording", document: "document" };

const $ = (selector) => document.querySelector(selector);
const form = $("#query");
const viewer = $("#viewer");

/** The states that Back and Forward return to. They stay out of the address, as they are private. */
const states = [{ view: "search", fields: {}, like: null, count: HITS_AT_A_TIME }];
let state = states[0];
/** The files that are on show, in the order in which the viewer steps through them. */
let files = [];
let viewed = 0;
let indexVersion = null;
let pending = new AbortController();
let showMore = () => {};

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function say(text, isFault = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("fault", isFault);
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (file) => file.input.split("/").pop();
const addressOf = (route, moment) => `files/${route}?id=${encodeURIComponent(moment.id)}`;

function sizeText(bytes) {
  const [unit, name] = bytes < 1e6 ? [1e3, "kB"] : bytes < 1e9 ? [1e6, "MB"] : [1e9, "GB"];
  return `${(bytes / unit).toFixed(1)} ${name}`;
}

function momentText({ time, page }) {
  if (page) return `Page ${page}`;
  const [hours, minutes, seconds] = [time / 3600, (time / 60) % 60, time % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return `▶ ${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(seconds)}`;
}

// The server

/** Resolves once the user has given a key. */
function askForKey(wasWrong) {
  const dialog = $("#login");
  dialog.querySelector("p").textContent = wasWrong ? "That key is wrong." : "";
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("submit", resolve, { once: true }));
}

/** Asks again while the server is loading or full, and after the user has given the key. */
async function ask(route, { body, signal } = {}) {
  for (;;) {
    const key = sessionStorage.getItem("key");
    // A header holds bytes, so a key with other characters is sent as its UTF-8.
    const bytes = String.fromCharCode(...new TextEncoder().encode(key ?? ""));
    const reply = await fetch(route, {
      method: body ? "POST" : "GET",
      headers: key ? { Authorization: `Bearer ${bytes}` } : {},
      body: body && JSON.stringify(body),
      signal,
    }).catch((error) => {
      throw signal?.aborted ? error : new Error("The server does not answer. Is it still running?");
    });
    const content = await reply.json();
    if (reply.ok) return content;
    if (reply.status === 401 && content.error.message.includes("Bearer")) {
      await askForKey(key !== null);
    } else if (reply.headers.has("Retry-After")) {
      if (signal) say(`Waiting: ${content.error.message}…`);
      await new Promise((resolve) => setTimeout(resolve, 1000));
    } else {
      throw new Error(content.error.message);
    }
  }
}

async function followIndex() {
  try {
    if (document.hidden) return;
    const index = await ask("v1/index");
    if (index.version === indexVersion) return;
    const kinds = Object.entries(NOUNS).filter(([kind]) => index.kinds[kind]);
    $("#summary").textContent = kinds.map(([kind, noun]) => counted(index.kinds[kind], noun)).join(", ");
    $("#folders").replaceChildren(...index.folders.map((value) => element("option", { value })));
    form.elements.input.disabled = form.elements.not.disabled = !index.takes_text;
    if (!index.takes_text) form.elements.input.placeholder = "This model searches only by image";
    // The results stay as they are for as long as one of them is being looked at.
    if (viewer.open && indexVersion !== null) return;
    if (indexVersion !== null) show();
    indexVersion = index.version;
  } catch (error) {
    indexVersion = "";
    say(error.message, true);
  } finally {
    setTimeout(followIndex, POLL_MILLISECONDS);
  }
}

// The results

function momentButtons(file, open) {
  return (file.moments ?? [])
    .filter((moment) => moment.page || moment.time !== undefined)
    .map((moment) =>
      element("button", { type: "button", onclick: () => open(moment) }, momentText(moment)));
}

/** Duplicates are told apart by their whole paths and sizes. */
function cardOf(file, isDuplicate) {
  const place = files.push(file) - 1;
  const card = $("#card").content.firstElementChild.cloneNode(true);
  const part = (selector) => card.querySelector(selector);
  const standIn = (text) => {
    part("img").remove();
    Object.assign(part(".stand-in"), { hidden: false, textContent: text });
  };
  card.classList.add(file.kind);
  if (file.kind === "sound") {
    standIn("♪ Recording");
  } else {
    Object.assign(part("img"), { loading: "lazy", onerror: () => standIn("No preview") });
    part("img").src = addressOf("thumbnail", file);
  }
  part(".open").setAttribute("aria-label", `Open ${nameOf(file)}`);
  part(".open").onclick = () => view(place);
  part(".name").textContent = isDuplicate ? file.input : nameOf(file);
  part(".name").title = file.input;
  part(".detail").textContent = [file.date, isDuplicate && sizeText(file.bytes)].filter(Boolean).join(" · ");
  part(".actions").prepend(...momentButtons(file, (moment) => view(place, moment)));
  part(".similar").onclick = () => searchLike(file, file);
  return card;
}

function gridOf(some, areDuplicates = false) {
  const className = areDuplicates ? "grid whole" : "grid";
  return element("ul", { className }, ...some.map((file) => cardOf(file, areDuplicates)));
}

function clearResults() {
  files = [];
  $("#results").replaceChildren();
  $("#more").hidden = true;
}

async function showHits(signal) {
  const { fields, like, count } = state;
  if (!fields.input && !like) {
    clearResults();
    return say("Type some words, or drop or paste an image here.");
  }
  say("Searching…");
  const reply = await ask("v1/search", { body: { ...fields, like: like?.value, k: count }, signal });
  clearResults();
  $("#results").append(gridOf(reply.data));
  $("#more").hidden = reply.data.length < count;
  showMore = async () => {
    state.count += HITS_AT_A_TIME;
    await show();
    document.querySelectorAll(".open")[count]?.focus();
  };
  const found = files.length ? `${counted(files.length, "file")}, best first.` : "No file passes these filters.";
  say([found, ...(reply.warnings ?? [])].join(" "));
}

async function showDuplicates(signal) {
  clearResults();
  say("Comparing the files. A large library takes some minutes…");
  const groups = (await ask("v1/duplicates", { signal })).data;
  const spare = groups.flatMap((group) => group.files.slice(1)).reduce((sum, file) => sum + file.bytes, 0);
  say(groups.length
    ? `${counted(groups.length, "group")}. The files after each group's first take ${sizeText(spare)}. Nothing is deleted here.`
    : "There are no duplicates.");
  showMore = () => {
    for (const group of groups.splice(0, GROUPS_AT_A_TIME)) {
      const likeness = group.likeness === "equal" ? "exact copies" : "files that show the same";
      $("#results").append(element("h2", {}, `${group.files.length} ${likeness}`), gridOf(group.files, true));
    }
    $("#more").hidden = groups.length === 0;
  };
  showMore();
}

async function show() {
  pending.abort();
  const { signal } = (pending = new AbortController());
  const isSearch = state.view === "search";
  form.hidden = !isSearch;
  $("#show-search").setAttribute("aria-pressed", isSearch);
  $("#show-duplicates").setAttribute("aria-pressed", !isSearch);
  const filterCount = FILTERS.filter((name) => state.fields[name]).length;
  $("#filter-count").textContent = filterCount ? `(${filterCount})` : "";
  $("#like").hidden = !state.like;
  if (state.like) {
    Object.assign($("#like img"), { hidden: false, src: state.like.thumbnail });
    $("#like bdi").textContent = state.like.name;
  }
  $("#results").setAttribute("aria-busy", true);
  try {
    await (isSearch ? showHits : showDuplicates)(signal);
  } catch (error) {
    if (signal.aborted) return;
    clearResults();
    say(error.message, true);
  }
  $("#results").setAttribute("aria-busy", false);
}

function go(changes) {
  const fields = [...new FormData(form)].filter(([, value]) => value.trim());
  state = { ...state, fields: Object.fromEntries(fields), count: HITS_AT_A_TIME, ...changes };
  history.pushState(states.push(state) - 1, "");
  return show();
}

async function searchLike(file, moment) {
  viewer.close();
  form.elements.input.value = "";
  const like = { value: moment.id, name: nameOf(file), thumbnail: addressOf("thumbnail", moment) };
  await go({ view: "search", like });
  scrollTo(0, 0);
  $(".open")?.focus({ preventScroll: true });
}

function searchByPicture(file) {
  const reader = new FileReader();
  reader.onload = () =>
    go({ view: "search", like: { value: reader.result, name: file.name, thumbnail: reader.result } });
  reader.onerror = () => say(`${file.name} cannot be read. Choose one image.`, true);
  reader.readAsDataURL(file);
}

// The viewer

function view(place, moment = files[place]) {
  const file = files[(viewed = place)];
  const note = (text) => ($("#viewer-note").textContent = text);
  const still = () => element("img", {
    alt: nameOf(file),
    src: addressOf("preview", moment),
    onerror: () => note("The file is missing, or has changed since it was indexed."),
  });
  const player = () => element(file.kind === "video" ? "video" : "audio", {
    controls: true,
    autoplay: true,
    playsInline: true,
    src: `${addressOf("original", file)}#t=${moment.time ?? 0}`,
    onerror: ({ target }) => {
      if (!target.isConnected) return;
      $("#stage").replaceChildren(...(file.kind === "video" ? [still()] : []));
      note("This browser cannot play the file. Download it to open it elsewhere.");
    },
  });
  $("#stage").replaceChildren(file.kind === "video" || file.kind === "sound" ? player() : still());
  note([file.date, moment.page && momentText(moment)].filter(Boolean).join(" · "));
  $("#viewer-path").textContent = file.input;
  const hadFocus = $("#viewer-moments").contains(document.activeElement);
  $("#viewer-moments").replaceChildren(...momentButtons(file, (other) => view(place, other)));
  if (hadFocus) ($("#viewer-moments").children[file.moments?.indexOf(moment)] ?? $("#close")).focus();
  $("#viewer-similar").onclick = () => searchLike(file, moment);
  $("#download").href = addressOf("original", file);
  if (!viewer.open) viewer.showModal();
}

const step = (by) => view((viewed + by + files.length) % files.length);

// Events

form.onsubmit = (event) => {
  event.preventDefault();
  go({});
};
form.elements.kind.onchange = () => go({});
$("#choose").onclick = () => $("#picture").click();
$("#picture").onchange = ({ target }) => {
  if (target.files.length) searchByPicture(target.files[0]);
  target.value = "";
};
$("#like img").onerror = ({ target }) => (target.hidden = true);
$("#like button").onclick = () => {
  go({ like: null });
  form.elements.input.focus();
};
$("#show-search").onclick = () => go({ view: "search" });
$("#show-duplicates").onclick = () => go({ view: "duplicates" });
$("#more").onclick = () => showMore();
$("#close").onclick = () => viewer.close();
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
viewer.onclose = () => {
  if (!viewer.open) $("#stage").replaceChildren();
};
$("#login").oncancel = (event) => event.preventDefault();
$("#login form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", event.target.elements.key.value);
  event.target.reset();
  $("#login").close();
};

addEventListener("popstate", (event) => {
  viewer.close();
  state = states[event.state] ?? states[0];
  for (const name of ["input", ...FILTERS]) form.elements[name].value = state.fields[name] ?? "";
  show();
});
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
for (const [name, carrier] of [["drop", "dataTransfer"], ["paste", "clipboardData"]]) {
  addEventListener(name, (event) => {
    document.body.classList.remove("dropping");
    if (!event[carrier].files.length) return;
    event.preventDefault();
    searchByPicture(event[carrier].files[0]);
  });
}
addEventListener("keydown", (event) => {
  const hasOwnKeys = event.target.matches("input, select, video, audio");
  if (hasOwnKeys || event.altKey || event.ctrlKey || event.metaKey) return;
  const across = { ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0;
  const down = { ArrowUp: -1, ArrowDown: 1 }[event.key] ?? 0;
  if (viewer.open) {
    if (across) step(across);
  } else if (event.key === "/") {
    event.preventDefault();
    form.elements.input.select();
    form.elements.input.focus();
  } else if ((across || down) && event.target.matches(".open")) {
    event.preventDefault();
    const all = [...document.querySelectorAll(".open")];
    const columns = getComputedStyle(event.target.closest(".grid")).gridTemplateColumns.split(" ");
    all[all.indexOf(event.target) + across + down * columns.length]?.focus();
  }
});

show();
followIndex();
