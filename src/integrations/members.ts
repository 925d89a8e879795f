/**
 * Throws an error that names the first of `members` that `target` lacks, so that an unsupported version of a
 * package gets its warning at start-up. A member is a path such as `'name'` or `'events.on()'`.
 *
 * List every member that is called or read only later, as in a `stop`. A method that is patched right away
 * need not be listed, since `patch()` throws if the method is missing.
 */
export function requireMembers(target: unknown, members: readonly string[]): void {
  for (const member of members) {
    const keys = member.replace('()', '').split('.');
    const value = keys.reduce((holder, key) => Object(holder)[key], target);
    if (member.endsWith('()') ? typeof value !== 'function' : value === undefined) {
      throw new TypeError(`it has no ${member}`);
    }
  }
}
