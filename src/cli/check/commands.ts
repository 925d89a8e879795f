// Reads a container's command and its preStop hook. It knows a few usual forms, and is no shell parser:
// any other form is unknown.
import { basename } from 'node:path';

/** What becomes of the SIGTERM that a container's first process gets. */
export type SignalPath =
  | { readonly outcome: 'arrives' }
  | { readonly outcome: 'swallowed' | 'depends-on-image' | 'unknown'; readonly program: string };

/** How long a hook sleeps, in seconds. Unless that is all that it does, it may take longer. */
export interface Sleep {
  readonly seconds: number;
  readonly isAll: boolean;
}

const INITS = ['tini', 'dumb-init', 'env', 'exec'];
const RUNNERS = ['npm', 'npx', 'yarn', 'pnpm'];
const SHELLS = ['sh', 'bash', 'ash', 'dash', 'zsh'];
const SECONDS: Record<string, number> = { '': 1, s: 1, m: 60, h: 3600 };

/** The program that a command runs, behind an init and its variables, and its script if it is a shell with `-c`. */
function programOf(command: readonly string[]): { program: string; script?: string } {
  const isPrefix = (word: string): boolean =>
    INITS.includes(basename(word)) || /^(-|\w+=)/.test(word);
  const start = command.findIndex((word) => !isPrefix(word));
  const [program, args] = [basename(command[start] ?? ''), command.slice(start + 1)];
  const flag = args.findIndex((arg) => /^-[a-z]*c[a-z]*$/.test(arg));
  if (!SHELLS.includes(program) || flag < 0) return { program };
  return { program, script: args.slice(flag + 1).find((arg) => arg !== '--') ?? '' };
}

/** The script without its comments and continued lines, and with a word in place of all that is quoted. */
function plain(script: string): string {
  return script
    .replace(/\\\r?\n|(?<=\|)\s*\n/g, ' ')
    .replace(/(?<=^|\s)#.*|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|[$<>]\([^()]*\)|\\./gm, (match) =>
      match.startsWith('#') ? '' : '_',
    );
}

const commandsIn = (script: string): string[] =>
  script.split(/&&|\|\||[;\n]/).flatMap((command) => command.trim() || []);

export function signalPathOf(command: readonly string[]): SignalPath {
  const { program, script } = programOf(command);
  // They run the package's script in `sh -c`.
  if (RUNNERS.includes(program)) return { outcome: 'depends-on-image', program };
  if (script === undefined) return { outcome: 'arrives' };

  const text = plain(script);
  const commands = commandsIn(text);
  const execs = commands.flatMap(
    (one) => /^(?:(?:then|else|\w+=\S*) +)*(exec +[^\d<>\s].*)/.exec(one)?.[1] ?? [],
  );
  const last = execs.at(-1) ?? commands.at(-1) ?? '';
  const words = last.split(/\s+/);
  const inner = programOf(words);
  const startsNode = inner.program === 'node' || RUNNERS.includes(inner.program);
  const mayForward = commands.some((one) => /\btrap\b/.test(one));
  const isInBackground = /(?<![>|])&(?!>)/.test(last);

  if (last.includes('|') && !mayForward && (startsNode || execs.length > 0))
    return { outcome: 'swallowed', program };
  if (last.includes('|') || isInBackground || inner.script !== undefined)
    return { outcome: 'unknown', program };
  if (execs.length > 0) return signalPathOf(words);
  if (mayForward || !startsNode) return { outcome: 'unknown', program };
  // bash 5.2 replaces itself with its last command, but not with a redirection, or in `a; b && c`.
  const isReplaced =
    program === 'bash' && !/[<>]/.test(last) && !/;.*(&&|\|\|)[^;\n]*$/.test(text.trim());
  return isReplaced ? signalPathOf(words) : { outcome: 'depends-on-image', program };
}

export function sleepOf(command: readonly string[]): Sleep {
  const script = programOf(command).script ?? command.join(' ');
  const text = plain(script);
  // With a condition, a loop or a job in the background, even a sleep that is there may not be waited for.
  if (/\b(if|for|while|until|case|test|exit)\b|[|(){}[]|(?<![>&])&(?![>&])/.test(text))
    return { seconds: 0, isAll: false };
  const sleeps = commandsIn(text).map((one) =>
    /^(?:exec +)?(?:\S*\/)?sleep +(\d+(?:\.\d+)?)([smh]?)$/.exec(one),
  );
  const seconds = sleeps.reduce(
    (sum, sleep) => sum + (sleep ? Number(sleep[1]) * SECONDS[sleep[2]!]! : 0),
    0,
  );
  return { seconds, isAll: sleeps.length > 0 && !sleeps.includes(null) };
}
