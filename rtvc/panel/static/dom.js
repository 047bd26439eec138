// DOM helpers and error display. Names and messages enter the page only as textContent.

export const find = (selector, root = document) => root.querySelector(selector);
export const cloneTemplate = (id) => find(`#${id}`).content.firstElementChild.cloneNode(true);
export const capitalize = (text) => text.replace(/^(?!rtvc)[a-z](?=[a-z]* [a-z0-9'])/, (letter) => letter.toUpperCase());
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Skips an unchanged text, which a screen reader would announce again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets the text of `element`, and hides it if `text` is empty. */
export function setMessage(element, text) {
  setText(element, capitalize(text));
  element.hidden = !text;
}

const renderedKeys = new WeakMap();

/** Rebuilds the children of `container` only when `items` has changed, which preserves focus. */
export function renderList(container, items, createChild) {
  const key = JSON.stringify(items);
  if (renderedKeys.get(container) === key) return;
  renderedKeys.set(container, key);
  container.replaceChildren(...items.map(createChild));
}

/** Shows `text` in the open dialog, or else under the header. An empty text clears it. */
export function showError(text) {
  const dialogError = find("dialog[open] .request-error");
  if (dialogError) return setMessage(dialogError, text);
  setText(find("#request-error span"), capitalize(text));
  find("#request-error").hidden = !text;
}

export async function runAction(action) {
  showError("");
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") showError(error.message);
  }
}

/** Runs `action` on a click and shows its error. The button ignores clicks until the action ends. */
export function handleClick(button, action) {
  button.addEventListener("click", async () => {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    await runAction(action);
    button.ariaBusy = null;
  });
}

/** Opens a dialog whose confirm button runs `action(text)`. It stays open, with the error, if that fails. */
export function openConfirmation({ question, confirmLabel, initialText = null, action }) {
  const dialog = find("#confirmation"), input = find("input", dialog), cancelButton = find("[type=button]", dialog);
  setText(find("#confirmation-text"), question);
  setText(find("[type=submit]", dialog), confirmLabel);
  input.hidden = initialText === null;
  input.value = initialText ?? "";
  cancelButton.onclick = () => dialog.close();
  find("form", dialog).onsubmit = (event) => {
    event.preventDefault();
    runAction(async () => {
      await action(input.value.trim());
      dialog.close();
    });
  };
  dialog.showModal();
  showError("");
  (input.hidden ? cancelButton : input).focus();
}

/** Returns a function that aborts the signal of its previous call and returns a new one. */
export function createSignalSource() {
  let controller = null;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

find("#request-error button").addEventListener("click", () => showError(""));
