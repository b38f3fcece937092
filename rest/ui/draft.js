// A config being written, and the worker's latest verdict on it.

import { api, HIDDEN, messageOf } from './api.js';

export const CLASS = 'connector.class';
const TYPING_PAUSE_MS = 250;
const WARNING = 'Warning: ';
// The worker masks these keys, whoever declares them. A test keeps its pattern and this one equal.
const SECRET_NAME = /password|passwd|passphrase|secret|jaas\.config|keystore\.key$|(credentials?|token|user\.info|pwd)$|credentials?[._-]?json|(api|access|private|account)[._-]?key/i;

/**
 * toSetting takes the warnings off the front of the documentation, where they travel.
 * @param {Validation['configs'][number]} entry @returns {Setting}
 */
function toSetting({ definition, value }) {
  const lines = (definition.documentation ?? '').split('\n');
  const warnings = [];
  while (lines[0]?.startsWith(WARNING)) warnings.push(lines.splice(0, 1)[0].slice(WARNING.length));
  return { ...definition, documentation: lines.join('\n'), choices: value.recommended_values, errors: value.errors, warnings };
}

export class Draft {
  /** original is the config at the start, with its secrets masked. */
  original;
  /** values holds only what is set. A secret that is kept as stored is HIDDEN. */
  values;
  /** @type {Map<string, Setting>} */
  settings = new Map();
  /** @type {Set<string>} the keys to show first: important, given or wanting at the start */
  leading = new Set();
  /** @type {Set<string>} the keys that the user has changed */
  touched = new Set();
  /** failure says why the worker gave no verdict. */
  failure = '';

  #stored;
  #changed;
  #checkName;
  /** @type {Map<string, string[]>} the errors that a key had before the user came to it */
  #early = new Map();
  /** @type {string[]} */
  #firstWarnings = [];
  #timer = 0;
  #asked = 0;
  #answered = 0;

  /**
   * @param {Config} config @param {() => void} changed
   * @param {(name: string) => string[]} [checkName] gives the faults of a new connector's name.
   */
  constructor(config, changed, checkName) {
    this.original = config;
    this.#stored = new Map(Object.entries(config));
    this.values = new Map(this.#stored);
    this.#changed = changed;
    this.#checkName = checkName;
    this.check();
  }

  /** config leaves out a mask that the user wrote, which is a fault and no value. */
  get config() { return Object.fromEntries([...this.values].filter(([key]) => !this.#holdsMask(key))); }

  get checking() { return this.#answered !== this.#asked; }

  /** changes is a patch, so that masked secrets are never written. */
  get changes() {
    const keys = [...new Set([...this.#stored.keys(), ...this.values.keys()])];
    return Object.fromEntries(keys.filter((key) => this.values.get(key) !== this.#stored.get(key)).map((key) => [key, this.values.get(key) ?? null]));
  }

  /** @param {string} key */
  hasStoredSecret(key) { return this.#stored.get(key) === HIDDEN; }

  /** @param {string} key */
  isSecret(key) { return this.hasStoredSecret(key) || this.settings.get(key)?.type === 'PASSWORD' || SECRET_NAME.test(key); }

  /** @param {string} key */
  #holdsMask(key) {
    const value = this.values.get(key) ?? '';
    return value.includes(HIDDEN) && value !== this.#stored.get(key);
  }

  /**
   * type takes a field's text. An empty field means the default, unless it began
   * empty: then it means the stored secret, or the stored empty value.
   * @param {string} key @param {string} text
   */
  type(key, text) {
    const stored = this.#stored.get(key);
    this.set(key, text || (stored === HIDDEN || stored === '' ? stored : undefined));
  }

  /** @param {string} key @param {string | undefined} value is undefined for the default. */
  set(key, value) {
    if (value === undefined) this.values.delete(key);
    else this.values.set(key, value);
    this.touched.add(key);
    this.#early.delete(key);
    this.#asked++;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), TYPING_PAUSE_MS);
    this.#changed();
  }

  /** setClass keeps every value. Those that the class does not know get a warning. @param {string} name */
  setClass(name) {
    this.values.set(CLASS, name);
    this.settings = new Map();
    this.leading.clear();
    this.#early.clear();
    this.check();
  }

  /**
   * check reports whether the config was still the same when the answer came.
   * @param {boolean} [whole] adds the checks that use the network, which a half-typed address must not get.
   */
  async check(whole = false) {
    clearTimeout(this.#timer);
    const asked = ++this.#asked;
    const verdict = await Promise.resolve().then(() => api.validate(this.config, !whole)).catch(messageOf);
    if (asked !== this.#asked) return false;
    this.#answered = asked;
    this.failure = typeof verdict === 'string' ? verdict : '';
    if (typeof verdict !== 'string') this.#accept(verdict);
    this.#changed();
    return true;
  }

  retry() {
    if (this.failure && !this.checking) this.check();
  }

  /** @param {Validation} verdict */
  #accept(verdict) {
    const first = this.settings.size === 0;
    this.settings = new Map(verdict.configs.map((entry) => [entry.definition.name, toSetting(entry)]));
    if (!first) return;
    if (!this.#checkName) this.#firstWarnings = this.warnings;
    for (const key of this.values.keys()) this.leading.add(key);
    for (const { name, required, importance, errors } of this.settings.values()) {
      if (required || importance === 'HIGH' || errors.length > 0) this.leading.add(name);
      if (!this.values.has(name)) this.#early.set(name, errors);
    }
  }

  /** @param {string} key */
  #allErrors(key) {
    if (this.#holdsMask(key)) return [`${HIDDEN} only stands for a secret: enter the whole value.`];
    const own = key === 'name' ? this.#checkName?.(this.values.get(key) ?? '') : undefined;
    return [...(own ?? []), ...(this.settings.get(key)?.errors ?? [])];
  }

  /** errors leaves out complaints about fields that the user has yet to reach. @param {string} key */
  errors(key) { return this.#allErrors(key).filter((error) => !this.#early.get(key)?.includes(error)); }

  get faulty() { return [...new Set([...this.settings.keys(), ...this.values.keys()])].filter((key) => this.#allErrors(key).length > 0); }

  get warnings() { return [...new Set([...this.settings.values()].flatMap((setting) => setting.warnings))]; }

  /** newWarnings are those that the stored config does not have. */
  get newWarnings() { return this.warnings.filter((warning) => !this.#firstWarnings.includes(warning)); }

  showEveryError() { this.#early.clear(); }
}
