"use strict";
// Shows the progress of the sorting, until there are images to show.

async function wait() {
  const [text, bar] = ["progress-text", "progress-bar"].map((id) => document.getElementById(id));
  try {
    for (;;) {
      const { edition, progress } = await (await fetch("state")).json();
      if (edition) return location.reload();
      text.textContent = progress.text;
      progress.share === null ? bar.removeAttribute("value") : (bar.value = progress.share);
    }
  } catch {
    text.textContent = "The command has stopped. Its terminal says why.";
    bar.hidden = true;
  }
}

wait();
