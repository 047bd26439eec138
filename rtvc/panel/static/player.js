// Plays one clip at a time.

import { sendRequest } from "./connection.js";
import { createSignalSource } from "./dom.js";

const renewSignal = createSignalSource();

export const stopPlayback = () => void renewSignal();

/** Resolves when the clip has ended. Rejects with AbortError if another clip or stopPlayback interrupts it. */
export async function playClip(url) {
  const signal = renewSignal(), audio = new Audio(url);
  try {
    await new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      audio.onended = resolve;
      audio.play().catch(reject);
    });
  } catch (error) {
    audio.removeAttribute("src");
    audio.load(); // stops playback and cancels the download
    if (error.name === "NotSupportedError") await sendRequest(url); // throws the server's message
    throw error;
  }
}
