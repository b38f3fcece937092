// Words and numbers, as the page shows them.

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat('en');

/** @param {number} n */
export const amount = (n) => compact.format(Math.round(n * 10) / 10);
/** @param {number} n */
export const exact = (n) => whole.format(n);
/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${exact(n)} ${noun}${n === 1 ? '' : 's'}`;
export const shortClass = (name = '') => name.slice(name.lastIndexOf('.') + 1);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  return seconds < 600 ? `${amount(seconds)} s` : `${amount(seconds / 60)} min`;
}
