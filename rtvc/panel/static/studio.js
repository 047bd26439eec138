// The dialog that trains a voice: from uploaded recordings, from prompts read aloud, or from target sentences repeated.

import { addRenderer, buildUrl, callAction, isRunning, renderPage, state, waitForState } from "./connection.js";
import { find, formatCount, handleClick, runAction, setText, showError } from "./dom.js";
import { playClip, stopPlayback } from "./player.js";
import { TRAINING_LABELS, createTaskView } from "./tasks.js";
import { filterRecordings, handleFiles, uploadFiles } from "./uploads.js";

const dialog = find("#studio"), nameInput = find("#name");
const renderTraining = createTaskView(find("#studio-training"), "training", TRAINING_LABELS);
const showMessage = (text) => setText(find("#studio-message"), text);

/** What this tab has entered and navigated to, or null while the dialog is closed. Closing aborts its requests. */
let form = null;

const getName = () => nameInput.value.trim().normalize();
const getVoiceParameters = () => ({ name: getName(), paired: form.paired, extend: form.extend });
const getPrompts = () => (form.promptListKey && state.prompt_lists[form.promptListKey]) || null;
const getTraining = () => (state.training && state.training.id === form.trainingId ? state.training : null);

export async function openStudio({ paired, name = "", extend = false, resume = false }) {
  form = { paired, extend, selection: [], promptListKey: null, promptIndex: 0, trainingId: null, isBusy: false };
  form.abortController = new AbortController();
  nameInput.value = name;
  setText(find("#studio-title"), extend ? "Add recordings" : paired ? "Fit a voice to me" : "New voice");
  showMessage("");
  dialog.showModal();
  showError("");
  renderPage();
  if (resume) await runExclusively(openPrompts);
}

/** Runs `step(signal)` with the dialog's other controls disabled. */
async function runExclusively(step) {
  const currentForm = form;
  if (currentForm.isBusy || getTraining()?.state === "running") return;
  Object.assign(currentForm, { isBusy: true, trainingId: null });
  renderPage();
  try {
    await step(currentForm.abortController.signal);
  } catch (error) {
    if (form === currentForm) showMessage("");
    throw error;
  } finally {
    currentForm.isBusy = false;
    renderPage();
  }
}

async function callAndWait(action, parameters, signal) {
  const result = await waitForState(await callAction(action, parameters, signal));
  signal.throwIfAborted();
  return result;
}

async function startTraining(action, parameters, signal) {
  form.trainingId = await callAndWait(action, parameters, signal);
  showMessage("");
}

function selectNextUnrecorded(startIndex) {
  const indices = getPrompts().flatMap((prompt, index) => (prompt.recorded ? [] : [index]));
  form.promptIndex = indices.find((index) => index >= startIndex) ?? indices[0] ?? startIndex;
}

async function openPrompts(signal, upload = null) {
  showMessage("Getting ready…");
  const { key, notes } = await callAndWait("open_prompts", { ...getVoiceParameters(), upload }, signal);
  form.promptListKey = key;
  selectNextUnrecorded(0);
  showMessage(notes.join("\n"));
}

async function submitSelection(signal) {
  const { name, extend } = getVoiceParameters();
  await callAction("check_voice_name", getVoiceParameters(), signal);
  const upload = await uploadFiles(form.selection, { signal, onProgress: showMessage });
  await (form.paired ? openPrompts(signal, upload) : startTraining("train_from_upload", { name, extend, upload }, signal));
}

async function selectFiles(selection) {
  if (form.isBusy) return;
  form.selection = filterRecordings(selection);
  if (getName()) return runExclusively(submitSelection);
  showMessage(`${formatCount(form.selection.length, "recording")} chosen. Type a name, and press Enter.`);
  nameInput.focus();
}

const buildClipUrl = (kind) => buildUrl(`prompts/${form.promptListKey}/${form.promptIndex}/${kind}`);

async function recordTake(signal) {
  if (!isRunning()) throw new Error("the microphone is not on. Close this, and press Start.");
  stopPlayback();
  if (form.paired) {
    showMessage("Listen…");
    await playClip(buildClipUrl("reference"));
  }
  showMessage("Speak now. It stops when you do.");
  await callAndWait("record_take", { key: form.promptListKey, index: form.promptIndex }, signal);
  selectNextUnrecorded(form.promptIndex);
  showMessage(getPrompts().every((prompt) => prompt.recorded) ? "Saved. That was the last: train the voice." : "Saved.");
}

function stepPrompt(offset) {
  const promptCount = getPrompts().length;
  form.promptIndex = (form.promptIndex + offset + promptCount) % promptCount;
  showMessage("");
  renderPage();
}

function renderPrompt(prompts) {
  const prompt = prompts[form.promptIndex], recordedCount = prompts.filter(({ recorded }) => recorded).length;
  setText(find("#prompt-count"), `Sentence ${form.promptIndex + 1} of ${prompts.length}. ${recordedCount} recorded; 20 make a good voice.`);
  setText(find("#prompt"), prompt.text);
  setText(find("#record-take"), prompt.recorded ? "Record again" : form.paired ? "Listen and repeat" : "Record");
  find("#play-take").hidden = !prompt.recorded;
  find("#train-takes").disabled = !recordedCount;
}

function resetForm() {
  form?.abortController.abort();
  form = null;
  stopPlayback();
}

function closeStudio() {
  resetForm();
  dialog.close();
}

addRenderer(({ connection, limits, voices }) => {
  if (!form) return;
  const prompts = getPrompts(), training = getTraining();
  if (training?.state === "done" || ["closed", "restarted"].includes(connection)) return closeStudio();
  find("fieldset", dialog).disabled ||= form.isBusy || training?.state === "running";
  nameInput.readOnly = form.extend || Boolean(prompts);
  find("#studio-recordings").hidden = form.paired || Boolean(prompts);
  find("#studio-sentences").hidden = !form.paired || Boolean(prompts);
  find("#studio-prompts").hidden = !prompts;
  find("#submit-selection").hidden = !form.selection.length || Boolean(prompts);
  find("#resume-sentences").hidden = !form.extend || !voices.find(({ name }) => name === getName())?.has_targets;
  setText(find("#submit-selection"), form.paired ? "Continue" : "Train");
  setText(find("#upload-limit"), `${limits.upload_bytes / 1e9} GB`);
  setText(find("#studio-close"), form.isBusy ? "Cancel" : "Close");
  renderTraining(training);
  if (prompts) renderPrompt(prompts);
});

/** Disabling the fieldset drops the keyboard focus, so it is restored afterwards. */
function handleStep(button, step) {
  handleClick(button, () => runExclusively(step).finally(() => form && find(getPrompts() ? "#record-take" : "#name").focus()));
}

dialog.addEventListener("close", () => dialog.open || resetForm());
find("#studio-close").addEventListener("click", closeStudio);
find("form", dialog).addEventListener("submit", (event) => {
  event.preventDefault();
  if (form.selection.length && !getPrompts()) runAction(() => runExclusively(submitSelection));
});
for (const id of ["read-prompts", "resume-sentences"]) handleStep(find(`#${id}`), openPrompts);
handleStep(find("#record-take"), recordTake);
handleStep(find("#train-takes"), (signal) => startTraining("train_from_takes", { key: form.promptListKey, extend: form.extend }, signal));
handleClick(find("#play-take"), () => playClip(buildClipUrl("take")));
handleClick(find("#previous-prompt"), () => stepPrompt(-1));
handleClick(find("#next-prompt"), () => stepPrompt(1));
for (const id of ["recordings", "sentences"]) handleFiles(find(`#${id}`), selectFiles);
