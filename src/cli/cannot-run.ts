/** The check or the drill could not be run. The message is meant for the user, and is shown with no stack. */
export class CannotRun extends Error {
  override readonly name = 'CannotRun';

  /** @param output What the command had printed. */
  constructor(
    message: string,
    readonly output = '',
  ) {
    super(message);
  }
}
