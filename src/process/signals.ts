import { constants } from 'node:os';
import { refuse, type Check } from '../engine/option-checks.js';

export const catchableSignal: Check<string> = (value, name) => {
  const signal = typeof value === 'string' ? value.trim().toUpperCase() : '';
  return Object.hasOwn(constants.signals, signal) && signal !== 'SIGKILL' && signal !== 'SIGSTOP'
    ? signal
    : refuse(name, "the name of a signal that can be caught, such as 'SIGTERM'", value);
};
