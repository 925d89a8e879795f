const cleanups: (() => unknown)[] = [];

/** Runs `cleanup` when the current test ends, whether it passed or not; the latest first. */
export function afterTest(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

export async function runCleanups() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}
