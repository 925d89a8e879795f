const FIRST_MS = 200;
const MAX_MS = 30_000;

/**
 * The wait before a retry, counted from 1. It doubles with each retry up to a limit, and half of it is
 * random.
 */
export function backOff(retry: number, random: () => number = Math.random): number {
  return (Math.min(FIRST_MS * 2 ** (retry - 1), MAX_MS) * (1 + random())) / 2;
}
