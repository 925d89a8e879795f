import { text } from '../util/option-checks.js';

/** The injection token of the executor that `ExecutorModule` registers under this name. */
export function getExecutorToken(name: string): string {
  // Nest quotes a token that it cannot resolve, so its error shows the import that is missing.
  return `ExecutorModule.register({ name: '${text(name, 'The name of an executor')}' })`;
}
