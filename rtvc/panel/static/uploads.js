// Choosing, dropping and uploading files. A selection is a list of {file, path}.

import { buildUrl, callAction, sendRequest, state } from "./connection.js";
import { find, runAction } from "./dom.js";

export function filterRecordings(selection) {
  const suffixes = state.limits.recording_suffixes;
  const recordings = selection.filter(({ path }) => suffixes.some((suffix) => path.toLowerCase().endsWith(suffix)));
  if (!recordings.length) throw new Error(`${selection[0].path} is not a recording. Choose audio or video files.`);
  return recordings;
}

/** Resolves to the upload's key. A failed or aborted upload is deleted from the server. */
export async function uploadFiles(selection, { signal = null, onProgress = () => {} } = {}) {
  const totalBytes = selection.reduce((sum, { file }) => sum + file.size, 0);
  const { result: upload } = await callAction("create_upload", { total_bytes: totalBytes });
  try {
    for (const [index, { file, path }] of selection.entries()) {
      onProgress(`Copying ${index + 1} of ${selection.length}…`);
      await sendRequest(buildUrl(`uploads/${upload}`, { path }), { method: "PUT", body: file, signal });
    }
  } catch (error) {
    callAction("delete_upload", { upload }).catch(() => {});
    throw error;
  }
  return upload;
}

async function listEntryFiles(entry) {
  if (entry.isFile) return [{ file: await new Promise((...callbacks) => entry.file(...callbacks)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader(), selection = [];
  for (let batch; (batch = await new Promise((...callbacks) => reader.readEntries(...callbacks))).length; ) {
    for (const child of batch) selection.push(...(await listEntryFiles(child)));
  }
  return selection;
}

const describeFile = (file) => ({ file, path: file.webkitRelativePath || file.name });

/** Calls `action(selection)` for the files picked through `input`, or dropped on the element whose data-drop names it. */
export function handleFiles(input, action) {
  const runWith = (selection) => {
    const visibleFiles = selection.filter(({ path }) => !path.split("/").some((part) => part.startsWith(".")));
    if (!visibleFiles.length) throw new Error("there are no files in that selection. Choose others.");
    return action(visibleFiles);
  };
  input.addEventListener("change", () => {
    const selection = [...input.files].map(describeFile);
    input.value = "";
    if (selection.length) runAction(() => runWith(selection));
  });
  find(`[data-picks="${input.id}"]`).addEventListener("click", () => input.click());
  const dropZone = find(`[data-drop="${input.id}"]`);
  dropZone?.addEventListener("dragover", () => dropZone.classList.add("drag-over"));
  dropZone?.addEventListener("dragleave", () => dropZone.classList.remove("drag-over"));
  dropZone?.addEventListener("drop", (event) => {
    dropZone.classList.remove("drag-over");
    const lists = [...event.dataTransfer.items]
      .filter((item) => item.kind === "file")
      .map((item) => (item.webkitGetAsEntry() ? listEntryFiles(item.webkitGetAsEntry()) : [describeFile(item.getAsFile())]));
    runAction(async () => runWith((await Promise.all(lists)).flat()));
  });
}

// A drop outside a drop zone would navigate away from the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
