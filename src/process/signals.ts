import { constants } from 'node:os';
import { refuse, type Check } from '../util/option-checks.js';

/** Nest's default shutdown signals, without those that a fault in the process itself raises. */
const NEST_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR2'];
/** The options may name these signals even on a platform that lacks them. There they never arrive. */
const PORTABLE_SIGNALS = [...NEST_SIGNALS, 'SIGUSR1', 'SIGBREAK'];

const normalise = (signal: unknown): string => String(signal).trim().toUpperCase();

export const isKnownSignal = (signal: string): boolean => Object.hasOwn(constants.signals, signal);

/** Checks one entry of the option `signals`, and returns the name in upper case. */
export const catchableSignal: Check<string> = (value, name) => {
  const signal = typeof value === 'string' ? normalise(value) : '';
  const isSignal = isKnownSignal(signal) || PORTABLE_SIGNALS.includes(signal);
  return isSignal && signal !== 'SIGKILL' && signal !== 'SIGSTOP'
    ? signal
    : refuse(name, "the name of a signal that can be caught, such as 'SIGTERM'", value);
};

/** The signals that `app.enableShutdownHooks(named)` asks for. As in Nest, any name is accepted. */
export function signalsOfShutdownHooks(named: readonly string[] | undefined): string[] {
  return named?.length ? named.map(normalise) : NEST_SIGNALS;
}
