// A part of a connector's page that is read when asked for, not at every poll.

import { messageOf, NoAnswer } from './api.js';
import { h } from './dom.js';
import { exact } from './format.js';

const MAX_ROWS = 500;

/** @template T */
export class Panel {
  #app;
  #title;
  #read;
  /** @type {{value: T, at: Date} | undefined} */
  #answer;
  /** @type {unknown} */
  #failure;
  #asked = 0;
  #loading = false;

  /** @param {App} app @param {string} title @param {() => Promise<T>} read */
  constructor(app, title, read) {
    this.#app = app;
    this.#title = title;
    this.#read = read;
  }

  async load() {
    const asked = ++this.#asked;
    this.#loading = true;
    this.#app.draw();
    const [result] = await Promise.allSettled([Promise.resolve().then(this.#read)]);
    if (asked !== this.#asked) return;
    this.#loading = false;
    this.#answer = result.status === 'fulfilled' ? { value: result.value, at: new Date() } : undefined;
    this.#failure = result.status === 'rejected' ? result.reason : undefined;
    this.#app.draw();
  }

  polled() {
    if (this.#failure instanceof NoAnswer && !this.#loading) this.load();
  }

  /** @param {(value: T) => Child} show @param {Child} [actions] */
  draw(show, actions) {
    const load = () => {
      if (!this.#loading) this.load();
    };
    /** @param {Event} event */
    const loadIfOpening = ({ currentTarget }) => {
      if (currentTarget instanceof Element && !currentTarget.closest('details')?.open) load();
    };
    return h('details', { class: 'panel part', key: this.#title },
      h('summary', { onclick: loadIfOpening }, this.#title),
      this.#failure !== undefined && h('pre', { class: 'cause notice' }, messageOf(this.#failure)),
      h('div', null, this.#answer && show(this.#answer.value)),
      h('div', { class: 'actions' },
        h('button', { type: 'button', 'aria-label': `Refresh ${this.#title}`, onclick: load }, 'Refresh'),
        actions,
        h('span', { class: 'hint' }, this.#loading ? 'Reading…' : this.#answer && `Read at ${this.#answer.at.toLocaleTimeString()}`)));
  }
}

/**
 * @template T
 * @param {string[]} headings @param {T[]} items @param {(item: T) => Child[]} cells @param {string} empty is shown if there are no items.
 */
export function table(headings, items, cells, empty) {
  if (items.length === 0) return h('p', { class: 'hint' }, empty);
  return [
    h('div', { class: 'table', tabindex: 0 }, h('table', null,
      h('thead', null, h('tr', null, headings.map((heading) => h('th', { scope: 'col' }, heading)))),
      h('tbody', null, items.slice(0, MAX_ROWS).map((item) => h('tr', null, cells(item).map((cell) => h('td', null, cell))))))),
    items.length > MAX_ROWS && h('p', { class: 'hint' }, `These are the first ${MAX_ROWS} of ${exact(items.length)}. The command line lists them all.`),
  ];
}
