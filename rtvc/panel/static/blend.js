// Blending the selected voice with a second one. The status lists a blend's parents with their fractions.

import { bindInput } from "./binding.js";
import { callAction, sendCommand, state } from "./connection.js";
import { find, handleClick, openConfirmation, renderList, setText } from "./dom.js";

const select = find("#blend-voice"), slider = find("#blend-amount");
const showAmount = () => setText(slider.nextElementSibling, `${slider.value}%`);

function selectBlend([secondVoice, percentage]) {
  const firstVoice = state.blend[0]?.voice ?? state.status.voice;
  const voice = secondVoice ? `${firstVoice}:${(100 - percentage) / 100},${secondVoice}:${percentage / 100}` : firstVoice;
  return sendCommand("SelectVoice", { voice });
}

const readInput = () => [select.value, slider.valueAsNumber];
bindInput(select, {
  readInput,
  send: selectBlend,
  render({ voices, blend }) {
    const secondVoice = blend[1]?.voice ?? "";
    const names = [...new Set(["", ...voices.filter(({ error }) => !error).map(({ name }) => name), secondVoice])];
    renderList(select, names, (name) => new Option(name || "Nothing", name));
    if (select.value !== secondVoice) select.value = secondVoice;
    find("#save-blend").hidden = !blend.length;
  },
});
slider.addEventListener("input", showAmount);
bindInput(slider, {
  event: "input",
  readInput,
  send: selectBlend,
  render({ blend }) {
    slider.disabled = blend.length !== 2;
    slider.value = blend.length ? Math.round(100 * blend[1].fraction) : 50;
    showAmount();
  },
});
handleClick(find("#save-blend"), () => openConfirmation({
  question: "Save this blend as the voice",
  confirmLabel: "Save",
  initialText: "",
  action: (name) => callAction("save_blend", { name }),
}));
