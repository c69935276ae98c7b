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
  button.addEventListener("click", () =>
    reported(`Writing ${name}\u2026`, `${name} is in your downloads.`, async () => {
      await post("write", { name });
      download(addressOf("file", { name }), name);
    }),
  );
  return button;
}

async function reported(doing, done, action) {
  if (isWorking) return;
  isWorking = true;
  say("download-status", doing);
  const outcome = await action().then(
    () => done,
    (error) => asSentence(error.message),
  );
  say("download-status", outcome);
  isWorking = false;
}

byId("open-downloads").addEventListener("click", open);
byId("finish-downloads").addEventListener("click", open);
byId("store").addEventListener("click", () =>
  reported("Writing the run's table and maps\u2026", "The run has them now.", () => post("store")),
);
