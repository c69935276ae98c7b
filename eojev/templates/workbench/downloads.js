// The files of the work as it stands.
import { byId, download, element, say } from "../labelling/dom.js";
import { addressOf, get, post } from "./api.js";
import { keepTyped } from "./labeller.js";
import { allSent } from "./outbox.js";
import { state } from "./state.js";
import { asSentence } from "./trouble.js";

let isWorking = false;

async function open() {
  if (!keepTyped()) return;
  await allSent();
  const files = await get("downloads");
  const isCertified = Object.values(state.status.progress).some(({ verdict }) => verdict?.promise);
  byId("uncertified").hidden = isCertified || state.step === "audit";
  byId("storing").hidden = state.step !== "finish";
  byId("files").replaceChildren(...files.map(buttonFor));
  say("download-status", "");
  byId("downloads-dialog").showModal();
}

function buttonFor({ name, title }) {
  const button = element("button", { value: name }, title, element("span", { className: "faint" }, name));
  button.addEventListener("click", () => reported(`Writing ${name}\u2026`, () => fetchFile(name)));
  return button;
}

async function fetchFile(name) {
  await post("write", { name });
  download(addressOf("file", { name }), name);
  return `${name} is in your downloads.`;
}

async function store() {
  const kept = await post("store");
  return `The run has them now.${kept.length ? ` What they replaced is kept as ${kept.join(" and ")}.` : ""}`;
}

// `action` gives the text to show when it is done.
async function reported(doing, action) {
  if (isWorking) return;
  isWorking = true;
  say("download-status", doing);
  say("download-status", await action().catch((error) => asSentence(error.message)));
  isWorking = false;
}

byId("open-downloads").addEventListener("click", open);
byId("finish-downloads").addEventListener("click", open);
byId("store").addEventListener("click", () => reported("Writing the run's table and maps\u2026", store));
