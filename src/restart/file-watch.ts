import { readFile } from 'node:fs/promises';
import { backgroundClock, pause, type Clock } from '../util/clock.js';
import { messageOf } from '../util/text.js';

const POLL_MS = 500;

export interface FileWatch {
  readonly files: readonly string[];
  readonly jitter: number;
}

/**
 * Calls `onChange` once, a random time of up to `jitter` after a file's content has changed. The files are
 * polled by path, which also detects the symlink swaps and renames that a watcher on the inode misses.
 * Resolves when the files have been read for the first time, and rejects if one cannot be read.
 */
export async function watchFiles(
  { files, jitter }: FileWatch,
  stop: AbortSignal,
  onChange: (file: string) => void,
  clock: Clock = backgroundClock,
): Promise<void> {
  const originals = await Promise.all(files.map(readOriginal));

  const poll = async (): Promise<void> => {
    const seen: (Buffer | undefined)[] = [];
    while (!stop.aborted) {
      await pause(POLL_MS, stop, clock);
      for (const [index, file] of files.entries()) {
        const content = await readFile(file).catch(() => undefined);
        // Two reads must agree, or a file that is half written would count as changed.
        const hasChanged =
          content && seen[index]?.equals(content) && !originals[index]!.equals(content);
        seen[index] = content;
        if (!hasChanged) continue;
        await pause(Math.random() * jitter, stop, clock);
        return stop.aborted ? undefined : onChange(file);
      }
    }
  };
  void poll();
}

async function readOriginal(file: string): Promise<Buffer> {
  try {
    return await readFile(file);
  } catch (cause) {
    const message = `ShutdownModule: restartOn.files names ${file}, which cannot be read`;
    throw new Error(`${message} (${messageOf(cause)}).`, { cause });
  }
}
