// Nest 10 warns if it took over 10 ms to serialize a module, which any pause of the process can cause.
// Whatever collects a log leaves that warning out, so that no test depends on the speed of the machine.
const SLOW_SERIALIZATION = /^.*The module "[^"]*" is taking [\d.]+ms to serialize.*\n?/gm;

export const withoutTimingWarnings = (log: string) => log.replace(SLOW_SERIALIZATION, '');

/** A logger for a testing module, and the messages that it has been given. */
export function collectingLogger() {
  const logged = { log: [], warn: [], error: [] };
  const keep =
    (level) =>
    (...parts) => {
      const message = parts.slice(0, -1).filter(Boolean).join('\n');
      if (withoutTimingWarnings(message) === message) logged[level].push(message);
    };
  return { logged, logger: { log: keep('log'), warn: keep('warn'), error: keep('error') } };
}
