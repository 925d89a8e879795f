/**
 * Throws, naming the first of `members` that `target` lacks, so that a version which does not work gets
 * its warning at start-up. A member is a path such as `'name'` or `'events.on()'`.
 *
 * Name all that is called or read only later, as in a `stop`. What is patched at once needs no
 * mention, since `patch()` throws for a method that is missing.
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
