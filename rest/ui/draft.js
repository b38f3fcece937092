// A config being written, and the worker's latest verdict on it.

import { api, HIDDEN } from './api.js';

export const CLASS = 'connector.class';
const TYPING_PAUSE_MS = 250;

export class Draft {
  // values holds only what is set; an empty field means the default.
  values;
  // settings maps each key to its definition, with its choices and errors.
  settings = new Map();
  // leading are the keys worth showing first: required, given or wanting at the start.
  leading = new Set();
  // failure says why the worker gave no verdict.
  failure = '';

  #original;
  #changed;
  #untouched = new Map(); // key -> the errors it had before the user came to it
  #timer;
  #asked = 0;
  #answered = 0;

  constructor(config, changed) {
    this.#original = new Map(Object.entries(config));
    this.values = new Map(this.#original);
    this.#changed = changed;
  }

  get config() { return Object.fromEntries(this.values); }

  get checking() { return this.#answered !== this.#asked; }

  // changes is a patch, so that masked secrets are never sent back.
  get changes() {
    const keys = [...new Set([...this.#original.keys(), ...this.values.keys()])];
    return Object.fromEntries(keys.filter((key) => this.values.get(key) !== this.#original.get(key)).map((key) => [key, this.values.get(key) ?? null]));
  }

  set(key, value) {
    if (value === '') this.values.delete(key);
    else this.values.set(key, value);
    this.#untouched.delete(key);
    this.#asked++;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), TYPING_PAUSE_MS);
    this.#changed();
  }

  async check() {
    clearTimeout(this.#timer);
    const asked = ++this.#asked;
    const verdict = await api.validate(this.config).catch((error) => error);
    if (asked !== this.#asked) return;
    this.#answered = asked;
    this.failure = verdict instanceof Error ? verdict.message : '';
    if (!this.failure) this.#accept(verdict);
    this.#changed();
  }

  #accept(verdict) {
    const first = this.settings.size === 0;
    this.settings = new Map(verdict.configs.map(({ definition, value }) => [definition.name, {
      ...definition,
      choices: value.recommended_values,
      errors: this.values.get(definition.name) === HIDDEN ? [] : value.errors, // the worker saw only the mask
    }]));
    if (!first) return;
    for (const { name, required, errors } of this.settings.values()) {
      if (required || errors.length > 0 || this.values.has(name)) this.leading.add(name);
      if (!this.values.has(name)) this.#untouched.set(name, errors);
    }
  }

  // errors leaves out complaints about fields that the user has yet to reach.
  errors(key) {
    return (this.settings.get(key)?.errors ?? []).filter((error) => !this.#untouched.get(key)?.includes(error));
  }

  get faulty() { return [...this.settings.values()].filter(({ errors }) => errors.length > 0).map(({ name }) => name); }

  showEveryError() { this.#untouched.clear(); }
}
