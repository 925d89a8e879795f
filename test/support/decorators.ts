/** Like `@Span()`, it puts a plain function around the method. */
export const aroundAsync = (_target, _key, descriptor) => {
  const method = descriptor.value;
  descriptor.value = function (...args) {
    return method.apply(this, args);
  };
};
