// Levels, spectrograms, latency, load and dropouts.

import { addMeterRenderer, isRunning } from "./connection.js";
import { find, setText } from "./dom.js";

const canvases = [find("#input-spectrogram"), find("#output-spectrogram")];

/** Scrolls `canvas` left and draws `columns`, each an array of band levels from 0 to 255. */
function appendColumns(canvas, columns) {
  const context = canvas.getContext("2d"), image = context.createImageData(columns.length, canvas.height);
  columns.forEach((column, x) => column.forEach((value, bandIndex) => {
    const level = value / 255, rgba = [255 * level ** 3, 255 * level ** 1.4, 420 * level * (1.3 - level), 255];
    image.data.set(rgba, 4 * ((canvas.height - 1 - bandIndex) * columns.length + x));
  }));
  context.drawImage(canvas, -columns.length, 0);
  context.putImageData(image, canvas.width - columns.length, 0);
}

addMeterRenderer(({ meters, columns }) => {
  const hasMeters = isRunning() && meters !== null;
  for (const key of ["input_db", "output_db"]) find(`#${key}`).value = hasMeters ? meters[key] : -100;
  setText(find("#delay"), hasMeters ? `${Math.round(meters.delay_ms)} ms` : "–");
  setText(find("#load"), hasMeters ? `${Math.round(100 * meters.load)}%` : "–");
  setText(find("#dropouts"), hasMeters ? `${meters.dropouts}` : "–");
  canvases.forEach((canvas, channelIndex) => {
    if (!hasMeters) canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    else if (columns.length) appendColumns(canvas, columns.map((pair) => pair[channelIndex]));
  });
});
