// "Convert files": whole recordings and videos, with the current voice and parameters.

import { addRenderer, buildUrl, callAction } from "./connection.js";
import { find, renderList, setText } from "./dom.js";
import { createTaskView } from "./tasks.js";
import { filterRecordings, handleFiles, uploadFiles } from "./uploads.js";

const FORMAT_LABELS = { same: "Same as the original", wav24: "WAV, 24-bit", ogg: "Ogg", opus: "Opus", webm: "WebM" };
const renderTask = createTaskView(find("#conversion"), "conversion", { running: "Converting", done: "Finished", failed: "Could not convert" });

addRenderer(({ conversion, limits }) => {
  const link = find("#download");
  renderList(find("#format"), ["same", ...limits.output_formats], (name) => new Option(FORMAT_LABELS[name] ?? name.toUpperCase(), name));
  renderTask(conversion);
  link.hidden = conversion?.state !== "done";
  if (link.hidden) return;
  link.href = buildUrl(`download/${conversion.id}`);
  setText(link, `Download ${conversion.download_name}`);
});

handleFiles(find("#conversion-files"), async (selection) => {
  const options = { format: find("#format").value, loudness: Number(find("#loudness").value) || null };
  await callAction("start_conversion", { ...options, upload: await uploadFiles(filterRecordings(selection)) });
});
