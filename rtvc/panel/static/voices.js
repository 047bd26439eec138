// The voice cards, the unfinished voices, and the state of the latest training.

import { bindInput } from "./binding.js";
import { addRenderer, buildUrl, callAction, sendCommand, state } from "./connection.js";
import { cloneTemplate, find, formatCount, handleClick, openConfirmation, renderList, setText } from "./dom.js";
import { playClip } from "./player.js";
import { openStudio } from "./studio.js";
import { TRAINING_LABELS, createTaskView } from "./tasks.js";
import { handleFiles, uploadFiles } from "./uploads.js";

const cards = find("#voices");
const selectVoice = (voice) => sendCommand("SelectVoice", { voice });

/** Binds the data-action buttons of `element`, and removes those whose entry in `actions` is false. */
function bindActions(element, name, actions) {
  for (const control of element.querySelectorAll("button, a")) control.ariaLabel = `${control.textContent} ${name}`;
  for (const [key, action] of Object.entries(actions)) {
    const button = find(`[data-action=${key}]`, element);
    if (action) handleClick(button, action);
    else button.remove();
  }
}

function summarizeVoice({ error, about, kind, pitch_hz }) {
  return error || `${about.split(". ")[0] || (kind === "paired" ? "Fitted to one speaker" : "For any speaker")}, ${pitch_hz} Hz`;
}

function describeTraining({ kind, method, speech_seconds, exemplars, sample_rate, training, about }) {
  const options = Object.entries(training?.options ?? {}).map(([name, value]) => `${name} ${value}`);
  return [
    `${speech_seconds} s of speech${training ? ` in ${formatCount(training.recording_count, "recording")}` : ""}`,
    `${kind === "paired" ? "Fitted to one speaker" : "For any speaker"}, ${exemplars} exemplars, ${sample_rate / 1000} kHz`,
    `Method: ${method}${training ? `, version ${training.version}` : ""}`,
    options.length && `Options: ${options.join(", ")}`,
    about,
  ].filter(Boolean).join("\n");
}

function createVoiceCard(voice) {
  const { name, take_count } = voice, card = cloneTemplate("voice-template"), isSaved = voice.origin === "saved";
  const takesClause = take_count ? ` and its ${formatCount(take_count, "recorded sentence")}` : "";
  setText(find("b", card), name);
  setText(find(".summary", card), summarizeVoice(voice));
  if (voice.error) find("details", card).remove();
  else setText(find("details p", card), describeTraining(voice));
  find(".outdated", card).hidden = !voice.outdated;
  find("input", card).value = name;
  find("a", card).href = buildUrl("export", { voice: name });
  card.addEventListener("pointerenter", () => sendCommand("PrefetchVoice", { voice: name }).catch(() => {}));
  bindActions(card, name, {
    preview: !voice.error && (() => playClip(buildUrl("preview", { voice: name }))),
    extend: isSaved && !voice.error && (() => openStudio({ name, paired: voice.kind === "paired", extend: true })),
    rename: isSaved && (() => openConfirmation({
      question: `A new name for “${name}”`,
      confirmLabel: "Rename",
      initialText: name,
      action: (newName) => callAction("rename_voice", { voice: name, new_name: newName }),
    })),
    delete: isSaved && (() => openConfirmation({
      question: `Delete “${name}”${takesClause}? This cannot be undone.`,
      confirmLabel: "Delete",
      action: () => callAction("delete_voice", { voice: name }),
    })),
  });
  return card;
}

function createDraftRow({ name, paired, take_count }) {
  const row = cloneTemplate("draft-template"), takes = formatCount(take_count, "recorded sentence");
  setText(find("span", row), `Unfinished: “${name}”, ${takes}`);
  bindActions(row, name, {
    resume: () => openStudio({ name, paired, resume: true }),
    discard: () => openConfirmation({
      question: `Discard “${name}” and its ${takes}? This cannot be undone.`,
      confirmLabel: "Discard",
      action: () => callAction("delete_draft", { name }),
    }),
  });
  return row;
}

function createSpeakerButton({ speaker, speech_seconds }) {
  const button = document.createElement("button");
  setText(button, `Also train speaker ${speaker} (${speech_seconds} s)`);
  handleClick(button, () => callAction("train_other_speaker", { speaker }));
  return button;
}

const renderTraining = createTaskView(find("#training"), "training", TRAINING_LABELS);

addRenderer(({ voices, drafts, training, status }) => {
  renderList(cards, voices, createVoiceCard);
  renderList(find("#drafts"), drafts, createDraftRow);
  renderTraining(training);
  renderList(find("#other-speakers"), training?.other_speakers ?? [], createSpeakerButton);
  find("#use-trained").hidden = training?.state !== "done" || status.voice === training.name;
});
bindInput(cards, {
  readInput: () => find(":checked", cards).value,
  send: selectVoice,
  render({ status, blend }) {
    const selectedVoice = blend[0]?.voice ?? status.voice;
    for (const radio of cards.querySelectorAll("[type=radio]")) radio.checked = radio.value === selectedVoice;
  },
});
handleClick(find("#use-trained"), () => selectVoice(state.training.name));
handleClick(find("#new-voice"), () => openStudio({ paired: false }));
handleClick(find("#fit-voice"), () => openStudio({ paired: true }));
handleFiles(find("#import-file"), async (selection) => callAction("import_voice", { upload: await uploadFiles(selection) }));
