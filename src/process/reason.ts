import { asText, messageOf, oneLine } from '../util/text.js';

/** What began the shutdown. */
export type ShutdownReason =
  | { readonly kind: 'signal'; readonly signal: string }
  | { readonly kind: 'close'; readonly signal?: string }
  | { readonly kind: 'manual'; readonly detail?: unknown }
  | { readonly kind: 'restart'; readonly detail?: unknown }
  | { readonly kind: 'crash'; readonly error: unknown }
  | { readonly kind: 'disconnect' }
  | { readonly kind: 'idle' };

export function signalOf(reason: ShutdownReason): string | undefined {
  return 'signal' in reason ? reason.signal : undefined;
}

/** Whether the reason is `app.close()` with no signal, as in tests. No outside traffic is expected then. */
export function isPlainClose(reason: ShutdownReason): boolean {
  return reason.kind === 'close' && reason.signal === undefined;
}

export function describeReason(reason: ShutdownReason): string {
  if (reason.kind === 'crash') return `crash: ${messageOf(reason.error)}`;
  const detail = 'detail' in reason ? reason.detail : signalOf(reason);
  if (detail === undefined) return reason.kind;
  return `${reason.kind}: ${oneLine(asText(detail))}`;
}
