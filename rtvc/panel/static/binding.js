// Binds an input to a value in the server's state.

import { addRenderer, renderPage, waitForState } from "./connection.js";
import { runAction } from "./dom.js";

/**
 * While a change is in flight the input keeps the user's value; otherwise it shows the server's. One request is in
 * flight at a time, and the last one carries the newest value.
 */
export function bindInput(element, { event = "change", readInput, send, render }) {
  let isSending = false, queuedValues = [];
  element.addEventListener(event, async () => {
    queuedValues = [readInput()];
    if (isSending) return;
    isSending = true;
    await runAction(async () => {
      while (queuedValues.length) await waitForState(await send(queuedValues.pop()));
    });
    isSending = false;
    renderPage();
  });
  addRenderer((state) => isSending || render(state));
}

export function bindCheckbox(checkbox, { readState, send }) {
  bindInput(checkbox, { send, readInput: () => checkbox.checked, render: (state) => (checkbox.checked = readState(state)) });
}
