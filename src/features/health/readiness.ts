import type { Settings } from '../../lifecycle/settings.js';
import type { Providers } from '../../nest-compat/providers.js';

/** Knows whether an application has a readiness check of ours. */
export class Readiness {
  readonly #settings: Pick<Settings, 'given'>;
  readonly #providers: Pick<Providers, 'isInjected'>;
  /** The instances of our terminus indicator, each with whether it has been asked. */
  readonly #indicators = new Map<object, boolean>();

  constructor(settings: Settings, providers: Providers) {
    this.#settings = settings;
    this.#providers = providers;
  }

  /** Whether the application uses our terminus indicator or the `probes` option. */
  get hasOurCheck(): boolean {
    return (
      this.#settings.given.probes !== undefined ||
      [...this.#indicators].some(([one, wasAsked]) => wasAsked || this.#providers.isInjected(one))
    );
  }

  noteIndicator(indicator: object, isAsked: boolean): void {
    this.#indicators.set(indicator, isAsked);
  }
}
