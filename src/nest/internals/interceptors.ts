/** What Nest builds the handlers of routes and of gateways with. */
export interface ContextCreator {
  readonly interceptorsConsumer: {
    intercept(
      interceptors: readonly unknown[],
      args: unknown[],
      instance: object,
      method: { name: string },
      next: () => unknown,
      type?: string,
    ): unknown;
  };
}

/**
 * Passes what a method returns through `count`, where interceptors hide it. One such as rxjs's
 * `timeout()` answers while the method still runs.
 */
export function countBehindInterceptors(
  { interceptorsConsumer: consumer }: ContextCreator,
  count: (name: string, result: unknown, args: unknown[]) => unknown,
): void {
  const original = consumer.intercept.bind(consumer);
  consumer.intercept = (interceptors, args, instance, method, next, type) => {
    const counted =
      interceptors.length === 0
        ? next
        : () => count(`${instance.constructor.name}.${method.name}`, next(), args);
    return original(interceptors, args, instance, method, counted, type);
  };
}
