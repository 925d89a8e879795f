import { sourceOf } from '../calls/source-text.js';
import type { AppRun } from '../core/app-run.js';
import { methodLabel, prototypeOf, type Provider } from '../nest-compat/providers.js';
import { peek } from '../util/shape.js';
import { oneLine } from '../util/text.js';
import { ShutdownHealthIndicator } from './shutdown.health.js';

/** A method that does nothing but `return this.field.isReady()`. One that does more may set the status itself. */
const ONLY_RETURNS = /^[^{]*\{\s*return (?:await )?this\.([\w$]+)\.isReady\([^()]*\);?\s*\}$/;

/**
 * Warns of each route that returns the indicator's result as it is, and so answers 200 during a shutdown. `check`
 * fails on this warning. Nest marks a controller and its routes with the metadata `path`.
 */
export function warnOfUncheckedIndicator(providers: readonly Provider[], run: AppRun): void {
  // With either option, the library itself answers the probe.
  if (run.settings.given.readinessPath || run.settings.given.probes) return;
  for (const provider of providers) {
    const prototype = prototypeOf(provider);
    if (!Reflect.hasMetadata('path', Object(peek(prototype, 'constructor')))) continue;
    for (const [method, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      const held = peek(provider.instance, ONLY_RETURNS.exec(sourceOf(value))?.[1] ?? '');
      if (!(held instanceof ShutdownHealthIndicator && Reflect.hasMetadata('path', value)))
        continue;
      run.log.warnOnce(
        `${oneLine(methodLabel(provider, method))} returns isReady() itself, and so answers 200 during a shutdown. ` +
          "Pass it to terminus's HealthCheckService: return this.health.check([() => this.shutdown.isReady()]).",
        'indicator-unchecked',
      );
    }
  }
}
