// The server's state, and requests to it. Every renderer is a function of `state`; none keeps a copy.

const UNRESPONSIVE_TIMEOUT_MS = 3000; // the server sends a heartbeat every 500 ms
const RECONNECT_INTERVAL_MS = 1000;
const PER_FRAME_KEYS = ["revision", "meters", "columns"];
export const CONNECTION_ERRORS = {
  unresponsive: "rtvc is not responding, so a change may not take effect. Check its terminal.",
  closed: "rtvc has closed. Start it again with: rtvc panel",
  restarted: "rtvc was restarted, and this tab belongs to the earlier run. Open the new address shown in its terminal.",
};

const token = new URLSearchParams(location.search).get("token");
const renderers = [], meterRenderers = [];
const pendingRejections = new Set();
let unresponsiveTimer = null;

/** The sections that events.py sends, and `connection`: "connecting", "open" or a key of CONNECTION_ERRORS. */
export const state = { connection: "connecting" };

export const buildUrl = (path, query = {}) => `/${path}?${new URLSearchParams({ ...query, token })}`;
export const isRunning = () => state.connection === "open" && state.status.state === "running";
export const addRenderer = (renderer) => renderers.push(renderer);
export const addMeterRenderer = (renderer) => meterRenderers.push(renderer);

function runRenderers(selectedRenderers) {
  if (state.status) for (const renderer of selectedRenderers) renderer(state);
  state.columns = [];
}

export const renderPage = () => runRenderers([...renderers, ...meterRenderers]);

function setDisconnected(connection) {
  clearTimeout(unresponsiveTimer);
  state.connection = connection;
  for (const reject of pendingRejections) reject(new Error(CONNECTION_ERRORS[connection]));
  renderPage();
}

async function fetchReply(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(CONNECTION_ERRORS.closed);
  });
  if (response.status === 403) throw new Error(CONNECTION_ERRORS.restarted);
  const reply = await response.json().catch(() => ({ error: `rtvc failed (HTTP ${response.status}). Check its terminal.` }));
  if (reply.error) throw new Error(reply.error);
  return reply;
}

/** Resolves to {result, revision}. Rejects when the connection is lost, but leaves the request queued. */
export function sendRequest(url, options) {
  const { promise, resolve, reject } = Promise.withResolvers();
  if (state.connection === "unresponsive") reject(new Error(CONNECTION_ERRORS.unresponsive));
  pendingRejections.add(reject);
  fetchReply(url, options).then(resolve, reject).finally(() => pendingRejections.delete(reject));
  return promise;
}

export const callAction = (name, parameters = {}, signal = null) =>
  sendRequest(buildUrl(`api/${name}`), { method: "POST", body: JSON.stringify(parameters), signal });

/** `type` and `fields` name a class of session/commands.py and its fields. */
export const sendCommand = (type, fields = {}) => callAction("execute_command", { command: { type, ...fields } });

/** Resolves once `state` includes the effect of the request that returned `reply`. */
export async function waitForState(reply) {
  while (state.connection === "open" && state.revision < reply.revision) await new Promise((resolve) => setTimeout(resolve, 10));
  return reply.result;
}

export function connect() {
  const socket = new WebSocket(`ws://${location.host}${buildUrl("events")}`);
  socket.onmessage = (message) => {
    const changes = JSON.parse(message.data);
    const needsFullRender = state.connection !== "open" || Object.keys(changes).some((key) => !PER_FRAME_KEYS.includes(key));
    Object.assign(state, changes, { connection: "open" });
    clearTimeout(unresponsiveTimer);
    unresponsiveTimer = setTimeout(setDisconnected, UNRESPONSIVE_TIMEOUT_MS, "unresponsive");
    if (needsFullRender) renderPage();
    else if ("meters" in changes || changes.columns.length) runRenderers(meterRenderers);
  };
  socket.onclose = async () => {
    setDisconnected("closed");
    // A WebSocket does not expose the HTTP status of a refused handshake.
    const response = await fetch(buildUrl(""), { method: "HEAD" }).catch(() => null);
    if (response?.status === 403) setDisconnected("restarted");
    else setTimeout(connect, RECONNECT_INTERVAL_MS);
  };
}
