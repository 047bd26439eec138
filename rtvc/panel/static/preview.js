// "Try it": a short clip before and after conversion.

import { addRenderer, buildUrl, callAction, isRunning } from "./connection.js";
import { createSignalSource, find, handleClick, setText } from "./dom.js";
import { createTaskView } from "./tasks.js";
import { handleFiles, uploadFiles } from "./uploads.js";

const renewSignal = createSignalSource(); // a newer clip cancels the upload of an older one
const renderTask = createTaskView(find("#preview"), "preview", { running: "Trying", done: "Before and after:", failed: "Could not convert" });

addRenderer(({ preview, limits }) => {
  renderTask(preview);
  setText(find("#preview-record"), `Record ${limits.preview_capture_seconds} seconds`);
  find("#preview-record").disabled = !isRunning();
  find("#preview-players").hidden = preview?.state !== "done";
  for (const id of ["before", "after"]) {
    const audio = find(`#${id}`), url = preview?.state === "done" ? buildUrl(`results/${preview.id}/${id}.wav`) : null;
    if (audio.getAttribute("src") === url) continue;
    if (url) audio.src = url;
    else audio.removeAttribute("src");
    audio.load();
  }
});

handleClick(find("#preview-record"), () => callAction("start_preview", {}, renewSignal()));
handleFiles(find("#preview-file"), async (selection) => {
  const signal = renewSignal();
  await callAction("start_preview", { upload: await uploadFiles(selection, { signal }) }, signal);
});
