import { EventEmitter, once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { scratchFolder } from '../../test/support/cleanup.js';
import { watchFiles } from './file-watch.js';

/** Watches a real file. Each `poll()` ends the watcher's pause, and resolves at its next pause or its end. */
async function watched() {
  const file = join(scratchFolder(), 'app.json');
  writeFileSync(file, 'old');
  const [changes, progress] = [[], new EventEmitter()];
  let endPause;
  const clock = {
    after: (_, callback) => ((endPause = callback), progress.emit('rest'), () => {}),
  };
  const onChange = (changed) => (changes.push(changed), progress.emit('rest'));
  await watchFiles({ files: [file], jitter: 0 }, new AbortController().signal, onChange, clock);
  const poll = () => (endPause(), once(progress, 'rest'));
  return { file, changes, poll };
}

test.each([
  ['the same content', () => 'old'],
  ['a file that is missing for a while', () => undefined],
  ['a file that is still being written', (round) => `part ${round}`],
])('%s is no change, and what follows is still seen', async (_, contentIn) => {
  const { file, changes, poll } = await watched();
  for (let round = 0; round < 5; round++) {
    rmSync(file, { force: true });
    if (contentIn(round)) writeFileSync(file, contentIn(round));
    await poll();
    expect(changes).toEqual([]);
  }
  writeFileSync(file, 'new');
  while (changes.length === 0) await poll();
  expect(changes).toEqual([file]);
});
