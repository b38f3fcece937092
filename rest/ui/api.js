// Calls the worker's public REST API.

const root = new URL('..', import.meta.url);
root.username = root.password = ''; // fetch refuses them; the browser remembers the login

const READ_TIMEOUT_MS = 15_000;
const WRITE_TIMEOUT_MS = 100_000; // above the worker's own

async function send(method, path, body) {
  let reply;
  try {
    reply = await fetch(new URL(path, root), {
      method,
      cache: 'no-store',
      headers: body && { 'Content-Type': 'application/json' },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(method === 'GET' ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS),
    });
  } catch {
    throw new Error('The worker does not answer.');
  }
  if (reply.ok) return reply;
  const failure = await reply.json().catch(() => null);
  throw new Error(failure?.message ?? `The worker answered HTTP ${reply.status}.`);
}

const json = async (...request) => (await send(...request)).json();

function connector(name) {
  if (name === '.' || name === '..') throw new Error(`A browser cannot put the name “${name}” in an address: use curl.`);
  return `connectors/${encodeURIComponent(name)}`;
}

// Every call whose reply holds a config asks the worker to mask its secrets.
export const api = {
  health: () => send('GET', 'health'),
  metrics: async (names) => (await send('GET', `metrics?${new URLSearchParams(names.map((name) => ['name[]', name]))}`)).text(),
  connectors: async () => new Map(Object.entries(await json('GET', 'connectors?expand=status&expand=info&mask=true'))),
  plugins: () => json('GET', 'connector-plugins'),
  validate: (config) => json('PUT', `connector-plugins/${encodeURIComponent(config['connector.class'])}/config/validate`, config),
  create: (config) => json('POST', 'connectors?mask=true', { name: config.name, config }),
  patch: (name, changes) => json('PATCH', `${connector(name)}/config?mask=true`, changes),
  remove: (name) => send('DELETE', connector(name)),
  pause: (name) => send('PUT', `${connector(name)}/pause`),
  resume: (name) => send('PUT', `${connector(name)}/resume`),
  restart: (name) => send('POST', `${connector(name)}/restart?includeTasks=true`),
  restartTask: (name, id) => send('POST', `${connector(name)}/tasks/${id}/restart`),
};

// HIDDEN stands for a secret in a masked config.
export const HIDDEN = '[hidden]';
