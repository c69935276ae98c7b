// One page's labels in the browser's storage. They are kept in the order given, so undo also works after a reload.

export class Work {
  isKept = true;
  #key;
  #given = []; // of [step, label]
  #saved = "[]"; // the labels as they were last saved to a file
  #latest = new Map();

  // Browsers give all local files one storage, so the key must be this page's alone.
  constructor(key, onChangeInAnotherTab) {
    this.#key = key;
    this.#read();
    window.addEventListener("storage", (event) => {
      if (event.key !== key) return;
      this.#read();
      onChangeInAnotherTab();
    });
  }

  labelOf(step) {
    return this.#latest.get(step) ?? null;
  }

  get isSaved() {
    return this.#saved === JSON.stringify([...this.#latest]);
  }

  record(step, label) {
    this.#given.push([step, label]);
    this.#write();
  }

  // Of those among `steps`. A page that was written anew may no longer show all that it has labelled.
  lastStep(steps) {
    return this.#given.findLast(([step]) => steps.has(step))?.[0];
  }

  undo(step) {
    this.#given.splice(
      this.#given.findLastIndex(([each]) => each === step),
      1,
    );
    this.#write();
  }

  markSaved() {
    this.#saved = JSON.stringify([...this.#latest]);
    this.#write();
  }

  #read() {
    try {
      const stored = JSON.parse(localStorage.getItem(this.#key));
      this.#given = stored?.given ?? [];
      this.#saved = stored?.saved ?? "[]";
    } catch {
      this.isKept = false;
    }
    this.#latest = new Map(this.#given);
  }

  #write() {
    this.#latest = new Map(this.#given);
    try {
      localStorage.setItem(this.#key, JSON.stringify({ version: 1, given: this.#given, saved: this.#saved }));
    } catch {
      this.isKept = false;
    }
  }
}

// The pages of release 0.1.0 kept all labels of a run together, so nobody knows how these were drawn.
export function labelsOfEarlierPages(runKey) {
  const start = JSON.stringify(["eojev", runKey]).slice(0, -1);
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(start));
  return keys.map((key) => {
    const [, , id, question] = JSON.parse(key);
    return { id, question, label: localStorage.getItem(key), draw: null };
  });
}
