// Selecting, saving and deleting presets.

import { bindInput } from "./binding.js";
import { callAction, sendCommand, state } from "./connection.js";
import { find, handleClick, openConfirmation, renderList } from "./dom.js";

const select = find("#preset");

bindInput(select, {
  readInput: () => select.value || null,
  send: (name) => sendCommand("SelectPreset", { name }),
  render({ presets, status }) {
    const names = [...new Set(["", ...Object.keys(presets), status.preset ?? ""])];
    renderList(select, names, (name) => new Option(name || "None", name));
    if (select.value !== (status.preset ?? "")) select.value = status.preset ?? "";
    find("#delete-preset").hidden = presets[status.preset] !== "saved";
  },
});
handleClick(find("#save-preset"), () => {
  const currentName = state.presets[state.status.preset] === "saved" ? state.status.preset : "";
  openConfirmation({
    question: "Save this voice and sound as the preset",
    confirmLabel: "Save",
    initialText: currentName,
    action: (name) => callAction("save_preset", { name, overwrite: name === currentName }),
  });
});
handleClick(find("#delete-preset"), () => {
  const name = state.status.preset;
  openConfirmation({
    question: `Delete the preset “${name}”? This cannot be undone.`,
    confirmLabel: "Delete",
    action: () => callAction("delete_preset", { name }),
  });
});
