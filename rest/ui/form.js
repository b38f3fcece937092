// The form that creates a connector, or edits one.

import { api } from './api.js';
import { DEADLINE_KEYS, deadlineLine, hasDeadlines, timeoutSetting } from './deadlines.js';
import { backToList, missing } from './detail.js';
import { h } from './dom.js';
import { CLASS, Draft } from './draft.js';
import { errorList, field, fieldID } from './field.js';
import { shortClass } from './format.js';
import { linkTo } from './status.js';

const SET_BY_WORKER = 'task.class';

// The classes that stand in for other products' come last.
const isOwn = (plugin) => plugin.class.startsWith('io.penstock.');
const ownFirst = (a, b) => isOwn(b) - isOwn(a);

// formView edits the named connector, or with no name creates one.
export const formView = (app, name) => new Form(app, name);

class Form {
  #app;
  #name;
  #draft;
  #plugins = [];
  #added = new Set(); // keys that have a field, whether or not the class declares them
  #refusal = '';
  #saving = false;

  constructor(app, name) {
    this.#app = app;
    this.#name = name;
    this.title = this.#isNew ? 'New connector' : `Edit ${name}`;
    if (this.#isNew) api.plugins().then((plugins) => (this.#plugins = plugins.sort(ownFirst)), (error) => (this.#refusal = error.message)).then(app.draw);
    else if (app.connectors.has(name)) this.#begin(app.connectors.get(name).info.config);
  }

  get #isNew() { return this.#name === undefined; }

  #begin(config) {
    this.#added = new Set(Object.keys(config));
    this.#draft = new Draft(config, this.#app.draw);
    this.#draft.check();
  }

  #choose(chosen) {
    const name = this.#draft?.values.get('name');
    this.#begin({ [CLASS]: chosen, ...(name && { name }) });
    this.#refusal = '';
    this.#app.draw();
  }

  draw() {
    if (!this.#isNew && !this.#draft) return missing(this.#name);
    return [
      backToList(),
      h('h1', { tabindex: -1 }, this.title),
      h('form', { novalidate: true, onsubmit: (event) => this.#submit(event) },
        this.#isNew && this.#classChoice(),
        this.#draft?.settings.size > 0 && this.#sections(),
        this.#footer()),
    ];
  }

  #classChoice() {
    const value = this.#draft?.values.get(CLASS) ?? '';
    return h('section', { class: 'panel' }, h('div', { class: 'field' },
      h('label', { for: 'class' }, CLASS),
      h('select', { id: 'class', value, oninput: (event) => this.#choose(event.target.value) },
        h('option', { value: '', disabled: true }, 'Choose a connector'),
        this.#plugins.map((plugin) => h('option', { value: plugin.class }, `${shortClass(plugin.class)} (${plugin.class.replace(/\.?[^.]*$/, '') || 'no package'})`)))));
  }

  #sections() {
    const draft = this.#draft;
    const timed = hasDeadlines(draft.settings);
    const elsewhere = new Set([CLASS, SET_BY_WORKER, ...(this.#isNew ? [] : ['name']), ...(timed ? DEADLINE_KEYS : [])]);
    const inert = (key) => draft.settings.get(key)?.importance === 'LOW' && !this.#added.has(key) && draft.errors(key).length === 0;
    const keys = [...new Set(['name', ...draft.settings.keys(), ...this.#added, ...draft.values.keys()])].filter((key) => !elsewhere.has(key) && !inert(key));
    const fields = (leading) => h('div', { class: 'fields' }, keys.filter((key) => draft.leading.has(key) === leading)
      .map((key) => field(draft, draft.settings.get(key) ?? { name: key })));
    return [
      h('section', { class: 'panel', key: 'leading' }, fields(true)),
      timed && this.#deadlines(),
      h('details', { class: 'panel', key: 'more' }, h('summary', null, 'More settings'), fields(false), this.#adder()),
    ];
  }

  #deadlines() {
    const draft = this.#draft;
    const settings = [timeoutSetting(this.#app.history.latest?.deliveryTimeout), ...DEADLINE_KEYS.slice(1).map((key) => draft.settings.get(key))];
    const errors = DEADLINE_KEYS.map((key) => draft.errors(key));
    return h('section', { class: 'panel', key: 'deadlines' },
      h('h2', null, 'Deadlines'),
      h('p', { class: 'hint' }, 'Each counts from a message’s receipt, and they must fall in the order 1, 2, 3.'),
      deadlineLine(settings.map((s) => draft.values.get(s.name) ?? s.default_value), errors.map((list) => list.length > 0)),
      h('div', { class: 'fields three' }, settings.map((setting) => field(draft, setting, 'deadline-errors'))),
      errorList('deadline-errors', [...new Set(errors.flat())]));
  }

  #adder() {
    const add = (event) => {
      event.preventDefault();
      const input = document.getElementById('other');
      const key = input.value.trim();
      if (!key) return;
      input.value = '';
      this.#added.add(key);
      this.#app.draw();
      focusField(key);
    };
    const addOnEnter = (event) => {
      if (event.key === 'Enter') add(event);
    };
    return h('div', { class: 'field adder' },
      h('label', { for: 'other' }, 'Another setting'),
      h('div', { class: 'actions' },
        h('input', { id: 'other', placeholder: 'producer.override.linger.ms', spellcheck: 'false', onkeydown: addOnEnter }),
        h('button', { type: 'button', onclick: add }, 'Add')));
  }

  #footer() {
    const draft = this.#draft;
    const refusal = this.#refusal || draft?.failure;
    return h('div', { class: 'submit', key: 'footer' },
      h('div', { role: 'alert' }, refusal && h('pre', { class: 'cause failed' }, refusal)),
      h('div', { class: 'actions' },
        draft && h('button', { class: 'primary' }, this.#isNew ? 'Create connector' : 'Save changes'),
        h('a', { class: 'button', href: this.#isNew ? '#/' : linkTo(this.#name) }, 'Cancel'),
        h('span', { id: 'verdict', class: 'hint' }, this.#verdict())));
  }

  #verdict() {
    const draft = this.#draft;
    if (!draft || draft.failure) return '';
    if (this.#saving || draft.checking) return this.#saving ? 'Saving…' : 'Checking…';
    const { faulty } = draft;
    return faulty.length === 0 ? 'The config is valid.' : `Not ready yet: see ${faulty.join(', ')}.`;
  }

  async #submit(event) {
    event.preventDefault();
    if (this.#saving || !this.#draft) return;
    this.#saving = true;
    this.#refusal = '';
    this.#draft.showEveryError();
    await this.#draft.check();
    // With no field to point at, the worker's refusal says what is wrong.
    const stuck = this.#draft.faulty.some(focusField);
    if (!stuck) await this.#save().catch((error) => (this.#refusal = error.message));
    this.#saving = false;
    this.#app.draw();
  }

  async #save() {
    const saved = await (this.#isNew ? api.create(this.#draft.config) : api.patch(this.#name, this.#draft.changes));
    await this.#app.refresh();
    location.hash = linkTo(saved.name);
  }
}

// focusField reports whether the key has a field.
function focusField(key) {
  const input = document.getElementById(fieldID(key));
  input?.closest('details')?.setAttribute('open', '');
  input?.focus();
  return input !== null;
}
