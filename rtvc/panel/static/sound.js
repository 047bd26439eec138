// The conversion parameters. An input with data-parameter="NAME" in index.html is bound to the setting NAME.

import { bindCheckbox, bindInput } from "./binding.js";
import { sendCommand } from "./connection.js";
import { find, handleClick, renderList, setText } from "./dom.js";

const formatChoice = (choice) => choice[0].toUpperCase() + choice.slice(1).replace("-", " ");

for (const input of document.querySelectorAll("[data-parameter]")) {
  const name = input.dataset.parameter, send = (value) => sendCommand("SetParameter", { name, value });
  if (input.type === "checkbox") {
    bindCheckbox(input, { send, readState: ({ status }) => status[name] });
    continue;
  }
  if (input instanceof HTMLSelectElement) {
    bindInput(input, {
      send,
      readInput: () => input.value,
      render({ status, limits }) {
        renderList(input, limits.choices[name], (choice) => new Option(formatChoice(choice), choice));
        if (input.value !== status[name]) input.value = status[name];
      },
    });
    continue;
  }
  const output = input.nextElementSibling, { unit } = output.dataset;
  const showValue = (value) => setText(output, unit ? `${value > 0 ? "+" : ""}${value} ${unit}` : `${value}`);
  input.addEventListener("input", () => showValue(input.valueAsNumber));
  bindInput(input, {
    event: "input",
    send,
    readInput: () => input.valueAsNumber,
    render({ status, limits }) {
      [input.min, input.max] = limits.parameters[name];
      input.value = status[name];
      showValue(status[name]);
    },
  });
}

handleClick(find("#relearn"), () => sendCommand("RelearnPitch"));
handleClick(find("#reset"), () => sendCommand("ResetParameters"));
