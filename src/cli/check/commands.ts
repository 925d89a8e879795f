// Analyses a container's command and its preStop hook. This is no shell parser: it knows a few usual forms,
// and reports any other form as unknown.
import { basename } from 'node:path';

/** What becomes of the SIGTERM that a container's first process gets. */
export interface SignalPath {
  readonly outcome: 'arrives' | 'swallowed' | 'depends-on-image' | 'unknown';
  /** The program that decides the outcome. */
  readonly program: string;
}

/** How long a preStop hook sleeps, in seconds. */
export interface Sleep {
  readonly seconds: number;
  /** Whether sleeping is all that the hook does. If not, the hook may take longer than `seconds`. */
  readonly isAll: boolean;
}

const INITS = ['tini', 'dumb-init', 'env', 'exec'];
/** The programs that are the application itself. A `.js` file is started through its `#!` line. */
const RUNTIME = /^(node|nodejs|bun|pm2-runtime|.*\.[cm]?js)$/;
const RUNNERS = ['npm', 'npx', 'yarn', 'pnpm'];
const SHELLS = ['sh', 'bash', 'ash', 'dash', 'zsh'];
const SECONDS: Record<string, number> = { '': 1, s: 1, m: 60, h: 3600 };

/**
 * Finds the program that a command runs, skipping wrappers such as `tini` or `env`, their flags, and variable
 * assignments. If the program is a shell with `-c`, this also gives the script.
 */
function programOf(command: readonly string[]): { program: string; script?: string } {
  const isPrefix = (word: string): boolean =>
    INITS.includes(basename(word)) || /^(-|\w+=)/.test(word);
  const start = command.findIndex((word) => !isPrefix(word));
  const [program, args] = [basename(command[start] ?? ''), command.slice(start + 1)];
  const flag = args.findIndex((arg) => /^-[a-z]*c[a-z]*$/.test(arg));
  if (!SHELLS.includes(program) || flag < 0) return { program };
  return { program, script: args.slice(flag + 1).find((arg) => arg !== '--') ?? '' };
}

/**
 * Removes comments, joins continued lines, and puts `_` in place of quoted text, substitutions and escaped
 * characters, so that an operator inside those is not taken for the script's own.
 */
function simplifyScript(script: string): string {
  return script
    .replace(/\\\r?\n|(?<=\|)\s*\n/g, ' ')
    .replace(/(?<=^|\s)#.*|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|[$<>]\([^()]*\)|\\./gm, (match) =>
      match.startsWith('#') ? '' : '_',
    );
}

const commandsIn = (script: string): string[] =>
  script.split(/&&|\|\||[;\n]/).flatMap((command) => command.trim() || []);

/**
 * Works out whether SIGTERM reaches the application. Only the container's first process gets the signal, so
 * the question for a shell script is whether the shell replaces itself with the application. The script's
 * last `exec` decides that or, if there is none, its last command.
 */
export function signalPathOf(command: readonly string[]): SignalPath {
  const { program, script } = programOf(command);
  // Yarn 1 exits at once on SIGTERM, without waiting for its script.
  if (program === 'yarn') return { outcome: 'swallowed', program };
  // Other package managers run the package's script in `sh -c`, so the outcome depends on the image's `sh`.
  if (RUNNERS.includes(program)) return { outcome: 'depends-on-image', program };
  if (script === undefined)
    return { outcome: RUNTIME.test(program) ? 'arrives' : 'unknown', program };

  const text = simplifyScript(script);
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
  // Yarn loses the signal whether or not the shell replaces itself.
  return isReplaced || inner.program === 'yarn'
    ? signalPathOf(words)
    : { outcome: 'depends-on-image', program };
}

/** Adds up the `sleep` commands of a preStop hook. */
export function sleepOf(command: readonly string[]): Sleep {
  const script = programOf(command).script ?? command.join(' ');
  const text = simplifyScript(script);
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
