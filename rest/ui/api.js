// Calls the worker's public REST API.

const root = new URL('..', import.meta.url);
root.username = root.password = ''; // fetch refuses them; the browser remembers the login

const READ_TIMEOUT_MS = 15_000;
const WRITE_TIMEOUT_MS = 100_000; // above the worker's own

/** HIDDEN stands for a secret in a masked config. */
export const HIDDEN = '[hidden]';

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** NoAnswer is a failure that is worth trying again by itself. */
export class NoAnswer extends Error {}

/**
 * send returns the reply's text.
 * @param {string} method @param {string} path @param {object} [body]
 */
async function send(method, path, body) {
  let reply, text;
  try {
    reply = await fetch(new URL(path, root), {
      method,
      cache: 'no-store',
      ...(body && { headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) }),
      signal: AbortSignal.timeout(method === 'GET' ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS),
    });
    text = await reply.text();
  } catch {
    throw new NoAnswer('The worker does not answer.');
  }
  if (reply.ok) return text;
  const failure = await new Response(text).json().catch(() => null);
  const Failure = reply.status > 500 ? NoAnswer : Error; // from a proxy, or a worker that is starting
  throw new Failure(failure?.message ?? `The worker answered HTTP ${reply.status}.`);
}

/** @param {Parameters<typeof send>} request */
const json = async (...request) => JSON.parse(await send(...request));

/** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
const numbersAsText = (_, value, context) => (typeof value === 'number' ? context?.source ?? value : value);

/** @param {string} name */
function connector(name) {
  if (name === '.' || name === '..') throw new Error(`A browser cannot put the name “${name}” in an address: use curl.`);
  return `connectors/${encodeURIComponent(name)}`;
}

/**
 * operate returns an operation's result, which follows its lines of progress.
 * @param {string} name @param {string} operation
 */
async function operate(name, operation) {
  const text = (await send('POST', `${connector(name)}/operations/${operation}`, {})).trimEnd();
  const last = JSON.parse(text.slice(text.lastIndexOf('\n') + 1));
  if (last.error) throw new Error(last.error.message);
  return last.result;
}

// Every call that carries a config asks the worker to mask its secrets, and to
// take a mask for the stored secret.
export const api = {
  health: () => send('GET', 'health'),
  /** @param {string[]} names */
  metrics: (names) => send('GET', `metrics?${new URLSearchParams(names.map((name) => ['name[]', name]))}`),
  /** @returns {Promise<Activity>} */
  activity: () => json('GET', 'activity'),
  /** @returns {Promise<Map<string, Connector>>} */
  connectors: async () => new Map(Object.entries(await json('GET', 'connectors?expand=status&expand=info&mask=true'))),
  /** @returns {Promise<PluginInfo[]>} */
  plugins: () => json('GET', 'connector-plugins'),
  /** @param {Config} config @param {boolean} offline @returns {Promise<Validation>} */
  validate: (config, offline) =>
    json('PUT', `connector-plugins/${encodeURIComponent(config['connector.class'].trim())}/config/validate?mask=true&offline=${offline}`, config),
  /** @param {Config} config @returns {Promise<{name: string}>} */
  create: (config) => json('POST', 'connectors?mask=true', { name: config.name, config }),
  /** @param {string} name @param {Record<string, string | null>} changes @returns {Promise<{name: string}>} */
  patch: (name, changes) => json('PATCH', `${connector(name)}/config?mask=true`, changes),
  /** @param {string} name */
  remove: (name) => send('DELETE', connector(name)),
  /** @param {string} name */
  pause: (name) => send('PUT', `${connector(name)}/pause`),
  /** @param {string} name */
  resume: (name) => send('PUT', `${connector(name)}/resume`),
  /** @param {string} name */
  stop: (name) => send('PUT', `${connector(name)}/stop`),
  /** @param {string} name */
  restart: (name) => send('POST', `${connector(name)}/restart?includeTasks=true`),
  /** @param {string} name @param {number} id */
  restartTask: (name, id) => send('POST', `${connector(name)}/tasks/${id}/restart`),
  /** @param {string} name @returns {Promise<Offset[]>} */
  offsets: async (name) => JSON.parse(await send('GET', `${connector(name)}/offsets`), numbersAsText).offsets,
  /** @param {string} name @returns {Promise<string>} */
  resetOffsets: async (name) => (await json('DELETE', `${connector(name)}/offsets`)).message,
  /** @param {string} name @returns {Promise<DeadLetters>} */
  deadLetters: (name) => json('GET', `${connector(name)}/dead-letters?limit=20`),
  /** @param {string} name @param {string} until @returns {Promise<Replay>} */
  replayDeadLetters: (name, until) => json('POST', `${connector(name)}/dead-letters/replay?${new URLSearchParams({ until })}`),
  /** @param {string} name @returns {Promise<PartitionEnd[]>} */
  mirroredPartitions: async (name) => (await operate(name, 'ends')) ?? [],
  /** @param {string} name @returns {Promise<Translation>} */
  mirroredGroups: (name) => operate(name, 'offsets'),
};
