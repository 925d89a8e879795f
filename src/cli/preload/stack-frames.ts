// Turns a stack into places in the user's source or in a package. Only `check` and the drill use it.
import { readFileSync } from 'node:fs';
import { findSourceMap, SourceMap } from 'node:module';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** Enough frames to get past the operators of rxjs to the code that has subscribed. */
const MAX_FRAMES = 50;
/** What V8 gives as the type of `this` in a function that is no method. */
const NO_CLASS = /^(Object|Function|Array|Promise|Timeout|Immediate|Module|process|global)$/;

export interface Frame {
  /** Such as `src/poller.ts:12`, or `pg-pool/index.js:40`. */
  readonly place: string;
  /** Unset for the application's own code. */
  readonly package?: string;
  readonly className?: string;
  /** `Class.method`, or the class alone for its constructor. */
  readonly label?: string;
  /** Whether this is an async frame: the function has not called the frame above it, but only awaits it. */
  readonly isAsync: boolean;
}

type CallSite = NodeJS.CallSite & { isAsync(): boolean };

/** The stack of the code that has called `callee`. */
export function captureStack(callee: (...args: never[]) => unknown): CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, {
    prepareStackTrace: (_: Error, sites: CallSite[]) => sites,
    stackTraceLimit: MAX_FRAMES,
  });
  try {
    const holder = { stack: [] as CallSite[] };
    Error.captureStackTrace(holder, callee);
    return holder.stack.filter((site) => site.getFileName());
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/** The library's dist/ folder. This file runs as part of the bundle dist/cjs/cli/preload.js. */
const OWN_FOLDER = join(__dirname, '../../');

/** The frames outside Node and outside this library. */
export function framesOf(stack: readonly NodeJS.CallSite[]): Frame[] {
  return stack.flatMap((site) => {
    const name = site.getFileName()!;
    const generated = name.startsWith('file:') ? fileURLToPath(name) : name;
    if (name.startsWith('node:') || generated.startsWith(OWN_FOLDER)) return [];
    const { file, line } = sourceOf(generated, site.getLineNumber()!, site.getColumnNumber()!);
    const [, inPackage, packageName] =
      /.*node_modules\/((@[^/]+\/[^/]+|[^/]+)\/.*)/.exec(file) ?? [];
    const place = `${inPackage ?? relative(process.cwd(), file)}:${line}`;
    return { place, package: packageName, ...namesOf(site), isAsync: (site as CallSite).isAsync() };
  });
}

/**
 * Describes the top frame and, if that is in a package or a helper function, the application's code that has
 * called it.
 */
export function describeFrames(frames: readonly Frame[]): string {
  const describe = ({ place, label }: Frame): string => (label ? `${place} (${label})` : place);
  const [top] = frames;
  const own = frames.filter((frame) => !frame.package);
  const caller = own.find(({ label }) => label) ?? own[0];
  return describe(top!) + (caller && caller !== top ? `, called from ${describe(caller)}` : '');
}

function namesOf(site: NodeJS.CallSite): Pick<Frame, 'className' | 'label'> {
  const method = site.getFunctionName();
  const className = site.isConstructor() ? method : site.getTypeName();
  if (!className || NO_CLASS.test(className)) return {};
  const isMethod = !site.isConstructor() && /^[#\w$]+$/.test(method ?? '');
  return { className, label: isMethod ? `${className}.${method}` : className };
}

const maps = new Map<string, SourceMap | undefined>();

/**
 * Applies the file's source map, if the file is the application's. A package's files are not mapped, since
 * its user has the installed files and not their sources.
 */
function sourceOf(file: string, line: number, column: number): { file: string; line: number } {
  if (!maps.has(file)) maps.set(file, file.includes('/node_modules/') ? undefined : mapOf(file));
  const entry = maps.get(file)?.findEntry(line - 1, column - 1);
  if (!entry || !('originalSource' in entry) || !entry.originalSource) return { file, line };
  const { originalSource: source, originalLine } = entry;
  // webpack names a source relative to the project, after a prefix.
  const mapped = source.startsWith('file:')
    ? fileURLToPath(source)
    : /^webpack:/.test(source)
      ? resolve(source.replace(/^webpack:\/\/[^/]*\//, ''))
      : resolve(dirname(file), source);
  return { file: mapped, line: originalLine + 1 };
}

/**
 * Node knows a source map only under `--enable-source-maps`. That flag would change the application's stack
 * traces, so without it the map is read from the `.map` file.
 */
function mapOf(file: string): SourceMap | undefined {
  try {
    return findSourceMap(file) ?? new SourceMap(JSON.parse(readFileSync(`${file}.map`, 'utf8')));
  } catch {
    return undefined;
  }
}
