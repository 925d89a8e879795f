/** The drill could not be run. Its message is for the user, and needs no stack. */
export class DrillError extends Error {
  override readonly name = 'DrillError';

  /** @param output What the command had printed. */
  constructor(
    message: string,
    readonly output = '',
  ) {
    super(message);
  }
}
