// The device settings.

import { bindCheckbox, bindInput } from "./binding.js";
import { addRenderer, callAction, sendCommand } from "./connection.js";
import { find, handleClick, renderList, runAction } from "./dom.js";

const setDevices = (changes) => sendCommand("SetDevices", { changes });
const refreshDevices = () => callAction("refresh_devices");

for (const [name, direction, emptyLabel] of [
  ["input", "input", "System default"],
  ["output", "output", "System default"],
  ["monitor", "output", "None"],
]) {
  const select = find(`#${name}`);
  bindInput(select, {
    readInput: () => select.value || null,
    send: (value) => setDevices({ [name]: value }),
    render({ devices, device_labels }) {
      const selectedLabel = devices[name] ?? "";
      const labels = [...new Set(["", ...device_labels[direction], selectedLabel])];
      renderList(select, labels, (label) => new Option(label || emptyLabel, label));
      if (select.value !== selectedLabel) select.value = selectedLabel;
    },
  });
}

bindCheckbox(find("#virtual-mic"), {
  readState: ({ devices }) => devices.virtual_mic,
  send: (isChecked) => setDevices({ virtual_mic: isChecked }),
});
bindCheckbox(find("#low-latency"), {
  readState: ({ devices }) => devices.latency === "low",
  send: (isChecked) => setDevices({ latency: isChecked ? "low" : "normal" }),
});
addRenderer(({ devices }) => {
  find("#output").disabled = devices.virtual_mic;
  find("#virtual-mic-hint").hidden = !devices.virtual_mic;
});
handleClick(find("#refresh"), refreshDevices);
runAction(refreshDevices);
