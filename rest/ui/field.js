// The input for one setting, made from its definition.

import { HIDDEN } from './api.js';
import { h } from './dom.js';

export const fieldID = (key) => `setting-${encodeURIComponent(key)}`;

export const errorList = (id, errors) => h('div', { id, class: 'errors', 'aria-live': 'polite' }, errors.map((error) => h('p', null, error)));

// field shows the setting's errors itself, unless errorsID names a shared list.
export function field(draft, setting, errorsID) {
  const { name, required, documentation } = setting;
  const id = fieldID(name);
  const errors = draft.errors(name);
  const props = {
    id,
    name,
    value: draft.values.get(name) ?? '',
    oninput: (event) => draft.set(name, event.target.value),
    'aria-required': required && 'true',
    'aria-invalid': errors.length > 0 && 'true',
    'aria-describedby': `${errorsID ?? `${id}-errors`} ${id}-doc`,
  };
  return h('div', { class: 'field', key: name },
    h('label', { for: id }, name, required && h('span', { class: 'hint' }, ' required')),
    control(setting, props),
    !errorsID && errorList(`${id}-errors`, errors),
    h('p', { id: `${id}-doc`, class: 'hint' }, props.value === HIDDEN && 'Replace [hidden] to change the stored secret. ', documentation));
}

function control({ type, choices = [], default_value: fallback }, props) {
  const options = type === 'BOOLEAN' ? ['true', 'false'] : choices;
  if (options.length > 0 && type !== 'LIST') {
    return h('select', props,
      h('option', { value: '' }, fallback ? `default (${fallback})` : 'not set'),
      [...new Set([...options, props.value])].filter(Boolean).map((option) => h('option', { value: option }, option)));
  }
  const secret = type === 'PASSWORD' && props.value !== HIDDEN;
  return h('input', {
    ...props,
    type: secret ? 'password' : 'text',
    placeholder: fallback,
    autocomplete: secret ? 'new-password' : 'off',
    autocapitalize: 'off',
    spellcheck: 'false',
  });
}
