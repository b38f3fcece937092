// The input for one setting, made from its definition.

import { HIDDEN } from './api.js';
import { h, withText } from './dom.js';

/** @import { Draft } from './draft.js' */

/** @param {string} key */
export const fieldID = (key) => `setting-${encodeURIComponent(key)}`;

/** @param {string} id @param {string[]} errors @param {string[]} [warnings] */
export const errorList = (id, errors, warnings = []) => h('div', { id, class: 'errors', 'aria-live': 'polite' },
  errors.map((error) => h('p', null, error)), warnings.map((warning) => h('p', { class: 'warning' }, `Warning: ${warning}`)));

/**
 * field shows the setting's errors itself, unless errorsID names a shared list.
 * @param {Draft} draft @param {Definition & Partial<Setting>} setting @param {string} [errorsID]
 */
export function field(draft, setting, errorsID) {
  const { name, required, documentation } = setting;
  const id = fieldID(name);
  const errors = draft.errors(name);
  const props = {
    id,
    name,
    oninput: withText((text) => draft.type(name, text)),
    'aria-required': required && 'true',
    'aria-invalid': errors.length > 0 && 'true',
    'aria-describedby': `${errorsID ?? `${id}-errors`} ${id}-doc`,
  };
  return h('div', { class: 'field', key: name },
    h('label', { for: id }, name, required && h('span', { class: 'hint' }, ' required')),
    h('div', { class: 'control' }, control(draft, setting, props), switchButton(draft, setting)),
    !errorsID && errorList(`${id}-errors`, errors, setting.warnings),
    h('p', { id: `${id}-doc`, class: 'hint' }, documentation));
}

/** @param {Draft} draft @param {Definition & Partial<Setting>} setting @param {Record<string, unknown>} props */
function control(draft, { name, type, choices = [], default_value: fallback }, props) {
  const value = draft.values.get(name);
  const stored = draft.hasStoredSecret(name);
  const typed = { ...props, value: value ?? '', placeholder: value === '' ? '(empty)' : fallback, autocapitalize: 'off', spellcheck: 'false' };
  if (stored) {
    // The mask never enters the field, so nothing can be typed onto it.
    const kept = value === HIDDEN;
    Object.assign(typed, { value: kept ? '' : typed.value, placeholder: kept ? 'Stored; type to replace' : 'Removed when you save' });
  }
  const options = type === 'BOOLEAN' ? ['true', 'false'] : choices;
  if (options.length > 0 && type !== 'LIST' && !stored) {
    const unset = fallback ? `default (${fallback})` : 'not set';
    return h('select', { ...props, value: typed.value },
      h('option', { value: '' }, value === '' ? '(empty)' : unset),
      [...new Set([...options, value])].filter(Boolean).map((option) => h('option', { value: option }, option)));
  }
  if (draft.isSecret(name)) return h('input', { ...typed, type: 'password', autocomplete: 'new-password' });
  // An <input> would drop the line breaks.
  if (String(draft.original[name]).includes('\n')) return h('textarea', { ...typed, rows: 4 });
  return h('input', { ...typed, type: 'text', autocomplete: 'off' });
}

/**
 * switchButton offers the other meaning of an empty field, where it has two.
 * @param {Draft} draft @param {Definition} setting
 */
function switchButton(draft, { name, type, default_value: fallback }) {
  const value = draft.values.get(name);
  /** @param {string} label @param {string | undefined} next */
  const button = (label, next) => h('button', { type: 'button', 'aria-label': `${label}: ${name}`, onclick: () => draft.set(name, next) }, label);
  if (draft.hasStoredSecret(name)) return value === HIDDEN ? button('Remove', undefined) : button('Keep stored', HIDDEN);
  if (value === '') return button('Use default', undefined);
  const mayBeEmpty = Boolean(fallback) && (type === 'STRING' || type === 'LIST');
  return value === undefined && mayBeEmpty && draft.touched.has(name) && button('Set empty', '');
}
