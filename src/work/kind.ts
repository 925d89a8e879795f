/**
 * Marks the classes that a shutdown looks after when they are providers. Unlike `instanceof`, it
 * holds between the `import` and the `require` build, and touches no property of a user's Proxy.
 */
const KIND = Symbol.for('nestjs-predestroy.kind');

export type Kind = 'executor' | 'closable';

export function markAs(kind: Kind, type: { prototype: object }): void {
  Object.defineProperty(type.prototype, KIND, { value: kind });
}

export function kindOf(instance: object): Kind | undefined {
  return Object.getPrototypeOf(instance)?.[KIND];
}
