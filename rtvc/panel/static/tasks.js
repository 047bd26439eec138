// The view of a background task (tasks.py): its label, progress, notes and Cancel button.

import { callAction } from "./connection.js";
import { capitalize, cloneTemplate, find, handleClick, setText } from "./dom.js";

/** Fills `container` and returns render(task). `labels` maps a task's state to the words before its name. */
export function createTaskView(container, kind, labels) {
  container.prepend(cloneTemplate("task-template"));
  const button = find(".task button", container), progress = find("progress", container);
  handleClick(button, () => callAction("cancel_task", { kind }));
  return (task) => {
    container.hidden = !task;
    if (!task) return;
    const isRunning = task.state === "running";
    find(".task", container).classList.toggle("error", task.state === "failed");
    setText(find("[role=status]", container), `${labels[task.state]} “${task.name}”. ${capitalize(task.message)}`);
    setText(find(".lines", container), task.notes.join("\n"));
    setText(button, isRunning ? "Cancel" : "Dismiss");
    progress.hidden = !isRunning;
    if (task.progress) progress.value = task.progress;
    else progress.removeAttribute("value");
  };
}

export const TRAINING_LABELS = { running: "Training", done: "Ready:", failed: "Could not train" };
