// The form that creates a connector, or edits one.

import { api, messageOf } from './api.js';
import { DEADLINE_KEYS, deadlineLine, hasDeadlines, timeoutSetting } from './deadlines.js';
import { byID, h, withText } from './dom.js';
import { CLASS, Draft } from './draft.js';
import { errorList, field, fieldID } from './field.js';
import { plural, shortClass } from './format.js';
import { backToList, linkTo, missing } from './status.js';

const SET_BY_WORKER = 'task.class';

/** The classes that stand in for other products' come last. @param {PluginInfo} plugin */
const rank = (plugin) => Number(!plugin.class.startsWith('io.penstock.'));

export class Form {
  #app;
  #name;
  /** @type {Draft | undefined} */
  #draft;
  /** @type {PluginInfo[]} */
  #plugins = [];
  /** @type {Set<string>} the keys that the user asked for a field for */
  #added = new Set();
  #search = '';
  #refusal = '';
  #saving = false;
  #saved = false;

  /** @param {App} app @param {string} [name] of the connector to edit; with none, it creates one. */
  constructor(app, name) {
    this.#app = app;
    this.#name = name;
    this.title = name === undefined ? 'New connector' : `Edit ${name}`;
    this.polled();
  }

  get #isNew() { return this.#name === undefined; }

  get unsaved() { return !this.#saved && Object.keys(this.#draft?.changes ?? {}).some((key) => key !== CLASS); }

  polled() {
    this.#draft?.retry();
    if (this.#name === undefined) {
      if (this.#plugins.length === 0) this.#loadPlugins();
      return;
    }
    const config = this.#app.connectors.get(this.#name)?.info.config;
    if (config) this.#draft ??= new Draft(config, this.#app.draw);
  }

  async #loadPlugins() {
    try {
      this.#plugins = (await api.plugins()).toSorted((a, b) => rank(a) - rank(b));
      this.#refusal = '';
    } catch (error) {
      this.#refusal = messageOf(error);
    }
    this.#app.draw();
  }

  /** @param {string} chosen */
  #choose(chosen) {
    if (this.#draft) this.#draft.setClass(chosen);
    else this.#draft = new Draft({ [CLASS]: chosen }, this.#app.draw, (name) => this.#nameFaults(name));
    this.#refusal = '';
    this.#app.draw();
  }

  /** @param {string} name */
  #nameFaults(name) {
    if (name !== name.trim()) return ['The name begins or ends with a space: remove it.'];
    if (name === '.' || name === '..') return [`A browser cannot put the name “${name}” in an address: choose another.`];
    return !this.#saved && this.#app.connectors.has(name) ? [`A connector named “${name}” exists: choose another name.`] : [];
  }

  draw() {
    const draft = this.#draft;
    if (this.#name !== undefined && !draft) return missing(this.#app, this.#name);
    return [
      backToList(this.#app),
      h('h1', { tabindex: -1 }, this.title),
      h('form', { novalidate: true, onsubmit: (/** @type {Event} */ event) => this.#submit(event) },
        this.#isNew && this.#classChoice(),
        draft && draft.settings.size > 0 && this.#sections(draft),
        this.#footer()),
    ];
  }

  #classChoice() {
    /** @param {PluginInfo} plugin */
    const option = (plugin) => h('option', { value: plugin.class }, `${shortClass(plugin.class)} (${plugin.class.replace(/\.?[^.]*$/, '') || 'no package'})`);
    return h('section', { class: 'panel' }, h('div', { class: 'field' },
      h('label', { for: 'class' }, CLASS),
      h('select', { id: 'class', value: this.#draft?.values.get(CLASS) ?? '', oninput: withText((text) => this.#choose(text)) },
        h('option', { value: '', disabled: true }, 'Choose a connector'),
        [['source', 'Sources, into Kafka'], ['sink', 'Sinks, out of Kafka']].map(([type, label]) =>
          h('optgroup', { label }, this.#plugins.filter((plugin) => plugin.type === type).map(option))))));
  }

  /** @param {Draft} draft */
  #sections(draft) {
    const timed = hasDeadlines(draft.settings);
    const elsewhere = new Set([CLASS, SET_BY_WORKER, ...(this.#isNew ? [] : ['name']), ...(timed ? DEADLINE_KEYS : [])]);
    const wanted = new Set([...draft.leading, ...this.#added, ...draft.touched, ...draft.faulty]);
    const search = this.#search.trim().toLowerCase();
    // LOW marks a key that is only accepted, and has no effect.
    const required = [...draft.settings.values()].filter((setting) => setting.required && draft.leading.has(setting.name));
    const keys = [...new Set(['name', ...required.map((setting) => setting.name), ...draft.settings.keys(), ...wanted])]
      .filter((key) => !elsewhere.has(key) && (wanted.has(key) || draft.settings.get(key)?.importance !== 'LOW'));
    const rest = keys.filter((key) => !draft.leading.has(key));
    /** @param {string[]} shown */
    const fields = (shown) => h('div', { class: 'fields' }, shown.map((key) => field(draft, draft.settings.get(key) ?? { name: key })));
    return [
      h('section', { class: 'panel', key: 'leading' }, fields(keys.filter((key) => draft.leading.has(key)))),
      timed && this.#deadlines(draft),
      h('details', { class: 'panel', key: 'more' },
        h('summary', null, 'More settings ', h('span', { class: 'hint' }, rest.length)),
        this.#finder(),
        fields(rest.filter((key) => key.toLowerCase().includes(search)))),
    ];
  }

  /** @param {Draft} draft */
  #deadlines(draft) {
    const settings = [timeoutSetting(this.#app.worker?.deliveryTimeout), ...DEADLINE_KEYS.slice(1).flatMap((key) => draft.settings.get(key) ?? [])];
    const errors = DEADLINE_KEYS.map((key) => draft.errors(key));
    return h('section', { class: 'panel', key: 'deadlines' },
      h('h2', null, 'Deadlines'),
      h('p', { class: 'hint' }, 'Each counts from a message’s receipt, and they must fall in the order 1, 2, 3.'),
      deadlineLine(settings.map((s) => draft.values.get(s.name) ?? s.default_value ?? ''), errors.map((list) => list.length > 0)),
      h('div', { class: 'fields three' }, settings.map((setting) => field(draft, setting, 'deadline-errors'))),
      errorList('deadline-errors', [...new Set(errors.flat())], DEADLINE_KEYS.flatMap((key) => draft.settings.get(key)?.warnings ?? [])));
  }

  #finder() {
    /** @param {Event} event */
    const add = (event) => {
      event.preventDefault();
      const key = this.#search.trim();
      if (!key) return;
      this.#added.add(key);
      this.#focus(key);
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      if (event.key === 'Enter') add(event);
    };
    const oninput = withText((text) => {
      this.#search = text;
      this.#app.draw();
    });
    return h('div', { class: 'field adder' },
      h('label', { for: 'other' }, 'Find a setting, or add one by its full name'),
      h('div', { class: 'actions' },
        h('input', { id: 'other', value: this.#search, placeholder: 'producer.override.linger.ms', autocapitalize: 'off', spellcheck: 'false', oninput, onkeydown }),
        h('button', { type: 'button', onclick: add }, 'Add')));
  }

  #footer() {
    const draft = this.#draft;
    const refusal = this.#refusal || draft?.failure;
    return h('div', { id: 'submit', class: 'submit', key: 'footer' },
      h('div', { role: 'alert' }, refusal && h('pre', { class: 'cause failed' }, refusal)),
      h('div', { class: 'actions' },
        draft && h('button', { class: 'primary' }, this.#isNew ? 'Create connector' : 'Save changes'),
        h('a', { class: 'button', href: this.#name === undefined ? this.#app.listHash : linkTo(this.#name) }, 'Cancel'),
        h('span', { id: 'verdict', class: 'hint' }, this.#verdict())));
  }

  #verdict() {
    const draft = this.#draft;
    if (!draft || draft.failure) return '';
    if (this.#saving || draft.checking) return this.#saving ? 'Saving…' : 'Checking…';
    const { faulty, warnings } = draft;
    if (faulty.length > 0) return `Not ready yet: see ${faulty.join(', ')}.`;
    if (warnings.length > 0) return h('span', { class: 'warning' }, `${plural(warnings.length, 'warning')}: ${warnings[0]}`);
    return 'No faults found.';
  }

  /** @param {Event} event */
  async #submit(event) {
    event.preventDefault();
    const draft = this.#draft;
    if (this.#saving || !draft) return;
    this.#saving = true;
    this.#refusal = '';
    draft.showEveryError();
    this.#app.draw();
    // The check can take seconds, in which the user may go on to another field, or type.
    const focused = document.activeElement;
    const unchanged = await draft.check(true);
    const movedOn = document.activeElement !== focused;
    if (!unchanged) {
      this.#refusal = 'Not saved, since a setting changed during the check. Save again when you are done.';
    } else if (!draft.faulty.some((key) => movedOn || this.#focus(key))) {
      // With no field to point at, the worker's refusal says what is wrong.
      await this.#save(draft).catch((error) => (this.#refusal = messageOf(error)));
    }
    this.#saving = false;
    this.#app.draw();
    if (this.#refusal && unchanged) byID('submit')?.scrollIntoView({ block: 'nearest' });
  }

  /** @param {Draft} draft */
  async #save(draft) {
    const { newWarnings } = draft;
    if (newWarnings.length > 0 && !confirm(`Save in spite of this?\n\n${newWarnings.join('\n\n')}`)) return;
    const saved = await (this.#name === undefined ? api.create(draft.config) : api.patch(this.#name, draft.changes));
    this.#saved = true;
    await this.#app.refresh();
    location.hash = linkTo(saved.name);
  }

  /** focus shows a key's field with its errors, and reports whether it has one. @param {string} key */
  #focus(key) {
    this.#search = '';
    this.#app.draw();
    const input = document.getElementById(fieldID(key));
    input?.closest('details')?.setAttribute('open', '');
    input?.focus({ preventScroll: true });
    const errors = input?.getAttribute('aria-describedby')?.split(' ')[0];
    if (errors) byID(errors).scrollIntoView({ block: 'center' });
    return input !== null;
  }
}
