import { isDeepStrictEqual } from 'node:util';
import {
  DOCKER,
  hasTerminal,
  isUnderNestWatch,
  platformOf,
  type Platform,
} from '../process/platform.js';
import { isPlainClose, signalOf, type ShutdownReason } from '../process/reason.js';
import { signalsOfShutdownHooks } from '../process/signals.js';
import { hasFakeTimers } from '../util/clock.js';
import { MAX_TIMER_MS } from '../util/option-checks.js';
import { isObject } from '../util/shape.js';
import { formatMs, oneLine, show } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import type { Occasion } from './budget.js';
import type { Limits } from './limits.js';

/** The default `timeout`, which fits inside the 30 s grace period of Kubernetes, ECS and Heroku. */
const TIMEOUT_MS = 25_000;

export const VARIABLE_PREFIX = 'PREDESTROY_';

/** `ShutdownModuleOptions`, checked, with durations in milliseconds. */
export interface GivenOptions extends Partial<Limits> {
  readonly readinessPath?: string;
  readonly signals?: readonly string[];
  readonly handleCrashes?: boolean;
  readonly probes?: { readonly port: number };
  readonly restartOn?: { readonly files: readonly string[]; readonly jitter: number };
  readonly http?: { readonly idleGrace?: number };
  readonly integrations?: Readonly<Record<string, boolean | undefined>>;
  readonly runningCalls?: boolean | { readonly ignore?: readonly string[] };
  readonly stopFirst?: readonly unknown[];
  readonly terminationLog?: string | boolean;
}

/** The options that the environment sets. */
export interface Overrides {
  readonly options: GivenOptions;
  /** The environment variables that set those options, each with its value as text. */
  readonly variables: ReadonlyMap<string, string>;
}

/**
 * An application's options, merged from the environment and from all imports of the module, with defaults for
 * the rest.
 */
export class Settings {
  /** The options that the code or the environment has set, without defaults. The environment wins. */
  given: GivenOptions = {};
  /** This object is updated in place, so that a running shutdown sees options that arrive late. */
  readonly limits: Limits;
  readonly platform: Platform | undefined;
  /** The signals of `app.enableShutdownHooks()`. */
  readonly hookSignals: string[] = [];
  #inCode: GivenOptions = {};
  #overrides: Overrides = { options: {}, variables: new Map() };
  #terminusDelay?: number;
  #isWatched = false;
  /** The limits for a shutdown that no signal has begun. */
  #unhurried?: Limits;
  readonly #inKubernetes = Boolean(process.env.KUBERNETES_SERVICE_HOST);

  /** @param isTesting Whether the application comes from `Test.createTestingModule()`. */
  constructor(readonly isTesting: boolean) {
    this.platform = platformOf(process.env, isTesting);
    this.limits = this.#limitsOf({});
  }

  get signals(): string[] {
    const defaults = this.isTesting ? [] : ['SIGTERM', 'SIGINT'];
    return [...(this.given.signals ?? defaults), ...this.hookSignals];
  }

  /** Terminus's `gracefulShutdownTimeoutMs`, which is the readiness delay unless `readinessDelay` is set. */
  set terminusDelay(ms: number) {
    this.#terminusDelay = Math.max(ms, this.#terminusDelay ?? 0);
    this.add({});
  }

  /** If unset, a crash is handled only if no other listener takes care of it. */
  get handleCrashes(): boolean | undefined {
    return this.given.handleCrashes ?? (this.isTesting ? false : undefined);
  }

  /** The names in `runningCalls.ignore`. */
  get ignoredCalls(): readonly string[] {
    const { runningCalls } = this.given;
    return (isObject(runningCalls) && runningCalls.ignore) || [];
  }

  get terminationLog(): string | false {
    const isOnByDefault = this.#inKubernetes && !this.isTesting;
    const path = this.given.terminationLog ?? isOnByDefault;
    return path === true ? '/dev/termination-log' : path;
  }

  /**
   * Finds out whether `nest start --watch` runs the process. By the time that the watcher sends its signal,
   * it is too late to find out.
   */
  lookForWatcher(): void {
    if (!this.isTesting) isUnderNestWatch().then((found) => (this.#isWatched = found), ignore);
  }

  /** Whether this is a test's application, as far as can be told. */
  get isInTest(): boolean {
    return this.isTesting || hasFakeTimers();
  }

  /**
   * What kind of shutdown this trigger calls for.
   *
   * @param listens Whether the application has listened. If not, its bare `close()` is the end of a script.
   */
  occasionOf(reason: ShutdownReason, listens: boolean): Occasion {
    if (isPlainClose(reason)) return this.isInTest ? 'test' : listens ? 'developer' : 'deploy';
    // SIGINT alone does not mean Ctrl+C: pm2 and Fly.io send it too.
    const mayBeLocal = !this.platform || this.platform === DOCKER;
    const isCtrlC = signalOf(reason) === 'SIGINT' && mayBeLocal && hasTerminal();
    if (this.#isWatched || isCtrlC) return 'developer';
    return reason.kind === 'crash' ? 'crash' : 'deploy';
  }

  /** No SIGKILL follows a crash or a script's `close()`, so a grace period that we only assume does not hurry those. */
  noteTrigger(reason: ShutdownReason): void {
    if (!signalOf(reason)) Object.assign(this.limits, this.#unhurried);
  }

  /** What the environment overrides, for the log. Empty if it overrides nothing. */
  get overridden(): string {
    const variables = [...this.#overrides.variables].map(([name, text]) => `${name}=${text}`);
    return oneLine(variables.sort().join(', '));
  }

  /**
   * Takes the environment's options, before any options from the code. The environment's `reserve` and
   * `readinessDelay` may fit only with a `timeout` that arrives later, so they are not checked until `add()`.
   */
  override(overrides: Overrides): void {
    this.#overrides = overrides;
    this.given = overrides.options;
    Object.assign(this.limits, this.#limitsOf({ timeout: this.given.timeout }));
  }

  /** Adds the options of one more import of the module. Throws if they do not fit the others. */
  add(options: GivenOptions): void {
    for (const [key, value] of Object.entries(options)) {
      const other = this.#inCode[key as keyof GivenOptions];
      if (other === undefined || isDeepStrictEqual(other, value)) continue;
      throw new Error(
        `ShutdownModule is imported twice, with ${key} ${show(other)} and ${show(value)}. Set it once.`,
      );
    }
    const inCode = { ...this.#inCode, ...options };
    const given = overlay(inCode, this.#overrides.options) as GivenOptions;
    Object.assign(this.limits, this.#limitsOf(given));
    if (this.platform?.remedy) this.#unhurried = this.#limitsOf(given, 0);
    this.#inCode = inCode;
    this.given = given;
  }

  /**
   * Takes the signals of `app.enableShutdownHooks()`. If that call names none, Nest's default signals are
   * added, unless the option `signals` is set.
   */
  addSignals(named: readonly string[] | undefined): void {
    if (named?.length || !this.given.signals) {
      this.hookSignals.push(...signalsOfShutdownHooks(named));
    }
  }

  /** @param graceMs The grace period that the default `timeout` is to fit, or 0 for none. */
  #limitsOf(given: GivenOptions, graceMs = this.platform?.graceMs): Limits {
    const delay = given.readinessDelay ?? this.#terminusDelay;
    // Under pm2 in a pod, the platform is pm2. Under `check` and the drill, there may be no real pod.
    const isAsInPod = this.#inKubernetes || this.platform?.name === 'Kubernetes';
    const within = (timeout: number): Limits => ({
      timeout,
      reserve: given.reserve ?? Math.min(timeout / 4, 10_000),
      readinessDelay: delay ?? (isAsInPod ? Math.min(timeout / 4, 5000) : 0),
    });
    // The default `timeout` is the first of these that leaves room for the reserve and the readiness delay:
    // one that fits the platform's grace period, the usual one, or the usual one plus terminus's delay.
    const isTerminus = delay !== given.readinessDelay;
    const defaults = [
      ...(graceMs ? [Math.min(graceMs - Math.min(graceMs / 10, 5000), MAX_TIMER_MS)] : []),
      TIMEOUT_MS,
      ...(isTerminus ? [delay! + TIMEOUT_MS] : []),
    ].map(within);
    const fitting = defaults.find((one) => one.readinessDelay < one.timeout - one.reserve);
    const { timeout, reserve, readinessDelay } = given.timeout
      ? within(given.timeout)
      : (fitting ?? defaults.at(-1)!);
    const delayName = isTerminus ? "terminus's gracefulShutdownTimeoutMs" : 'readinessDelay';
    const envNote = this.overridden && ` The environment has ${this.overridden}.`;
    if (reserve >= timeout) {
      throw new RangeError(
        `ShutdownModule: reserve (${formatMs(reserve)}) must be less than timeout (${formatMs(timeout)}).${envNote}`,
      );
    }
    if (readinessDelay >= timeout - reserve) {
      throw new RangeError(
        `ShutdownModule: ${delayName} (${formatMs(readinessDelay)}) leaves no time to drain: it must ` +
          `be less than timeout (${formatMs(timeout)}) minus reserve (${formatMs(reserve)}). ` +
          `Raise timeout, and terminationGracePeriodSeconds with it, or lower ${delayName}.${envNote}`,
      );
    }
    return { timeout, reserve, readinessDelay };
  }
}

/**
 * Merges two option values. `above` wins, field by field. If `above` is `true` and `below` is an object,
 * `true` only switches the feature on, so the fields of `below` are kept.
 */
function overlay(below: unknown, above: unknown): unknown {
  if (!isObject(below) || Array.isArray(below)) return above;
  if (!isObject(above)) return above === true ? below : above;
  const fields = Object.entries(above).map(([key, one]) => [
    key,
    overlay(Reflect.get(below, key), one),
  ]);
  return { ...below, ...Object.fromEntries(fields) };
}
