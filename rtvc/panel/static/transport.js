// The header: the session's state, Start, Mute, Bypass and Record.

import { CONNECTION_ERRORS, addRenderer, sendCommand, state, waitForState } from "./connection.js";
import { capitalize, find, handleClick, runAction, setMessage, setText } from "./dom.js";

const CONNECTION_LABELS = { unresponsive: "Not responding", closed: "Closed", restarted: "Closed" };
const SESSION_LABELS = { starting: "Starting…", running: "Converting", waiting: "Waiting for the device", stopped: "Stopped" };

/** Returns what listeners hear as [style, label]. Mute overrides bypass, as it does in the engine. */
function describeState({ connection, status }) {
  if (connection !== "open") return ["offline", CONNECTION_LABELS[connection]];
  const bypassSuffix = status.bypass ? " (Bypass is on)" : "";
  if (status.state !== "running") return ["idle", SESSION_LABELS[status.state] + bypassSuffix];
  if (status.mute) return ["muted", `Muted${bypassSuffix}`];
  return status.bypass ? ["bypassed", "Bypass"] : ["converting", SESSION_LABELS.running];
}

function describeRecording({ connection, status, last_recording }) {
  if (connection !== "open") return "";
  return status.recording ? `Recording to ${status.recording}` : last_recording ? `Saved ${last_recording}` : "";
}

addRenderer(({ connection, status, notices, preferences_warning }) => {
  const [style, label] = describeState(state), isOpen = connection === "open";
  const isActive = isOpen && status.state !== "stopped";
  if (document.body.dataset.state !== style) document.body.dataset.state = style;
  setText(find("#state"), label);
  setText(find("title"), `${label} – rtvc`);
  setText(find("#power"), isActive ? "Stop" : "Start");
  find("#bypass-warning").hidden = style !== "bypassed";
  for (const [id, isPressed, isEnabled] of [
    ["mute", status.mute, isOpen || connection === "unresponsive"],
    ["bypass", status.bypass, isActive],
    ["record", Boolean(status.recording), isActive],
  ]) {
    find(`#${id}`).ariaPressed = isOpen && isPressed;
    find(`#${id}`).disabled = !isEnabled;
  }
  for (const element of document.querySelectorAll("#power, fieldset")) element.disabled = !isOpen;
  find("main").inert = !isOpen;
  const mayBeBypassed = connection === "unresponsive" && status.bypass && !status.mute;
  const offlineMessage = CONNECTION_ERRORS[connection] + (mayBeBypassed ? " Listeners may still hear your own voice." : "");
  setMessage(find("#engine-error"), isOpen ? status.error : offlineMessage);
  setText(find("#recording"), describeRecording(state));
  setText(find("#notices"), isOpen ? [...notices, preferences_warning].filter(Boolean).map(capitalize).join("\n") : "");
});

// Each button sends the value that it offered, never a toggle, so a stale page cannot unmute by accident.
const invertPressed = (button) => ({ enabled: button.ariaPressed !== "true" });
for (const [id, type] of [["mute", "SetMute"], ["bypass", "SetBypass"]]) {
  find(`#${id}`).addEventListener("click", ({ target }) => runAction(() => sendCommand(type, invertPressed(target))));
}
handleClick(find("#record"), async () => waitForState(await sendCommand("SetRecording", invertPressed(find("#record")))));
handleClick(find("#power"), async () => waitForState(await sendCommand(state.status.state === "stopped" ? "Start" : "Stop")));
