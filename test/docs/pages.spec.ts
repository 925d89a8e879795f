import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { blocksOf, PAGES, proseOf } from '../support/markdown.js';

const read = (file) => readFileSync(file, 'utf8');
const matchesOf = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

/** npm adds the README and the licence to `files`. */
const PACKED = [...JSON.parse(read('package.json')).files, 'README.md', 'LICENSE'];
const isPacked = (path) => PACKED.some((one) => path === one || path.startsWith(`${one}/`));

/** The anchors that GitHub and npm give to the page's headings. */
const anchorsOf = (page) =>
  matchesOf(proseOf(page), /^#+ (.*)$/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

function faultOf(page, link) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(target)) return 'no such file';
  if (isPacked(page) && !isPacked(target)) return 'not in the package';
  if (anchor === undefined) return undefined;
  const count = anchorsOf(target).filter((one) => one === anchor).length;
  return count === 1 ? undefined : `${count} such headings`;
}

test.each(PAGES)('the links of %s work, also from the installed package', (page) => {
  const links = matchesOf(proseOf(page), /\]\(([^)]*)\)/g).filter((one) => !URL.canParse(one));
  expect(links.map((link) => [link, faultOf(page, link)]).filter(([, fault]) => fault)).toEqual([]);
});

test.each(PAGES)('each block of %s names its language, and TypeScript as `ts`', (page) => {
  // Otherwise the test that compiles the examples would pass it over.
  expect([...blocksOf(page), ...blocksOf(page, 'typescript')]).toEqual([]);
});

test('the pages that the source points to exist', () => {
  const sources = readdirSync('src', { recursive: true }).filter((file) => file.endsWith('.ts'));
  const pages = sources.flatMap((file) => matchesOf(read(join('src', file)), /(docs\/\S+\.md)/g));
  expect(pages).toContain('docs/internals.md');
  expect(pages.filter((page) => !existsSync(page))).toEqual([]);
});

test.each(['src/index.ts', 'src/kafka/index.ts', 'src/testing/index.ts'])(
  'the API page names every export of %s',
  (file) => {
    const lists = matchesOf(read(file), /export (?:type )?\{([^}]*)\}/g).join();
    const names = lists.match(/\w+/g).filter((name) => name !== 'type');
    const words = new Set(proseOf('docs/api.md').match(/\w+/g));
    expect(names.filter((name) => !words.has(name))).toEqual([]);
  },
);

test("the reader's path has less than 10,000 words", () => {
  const path = PAGES.filter((page) => /^(README|docs\/(?!internals))/.test(page));
  const prose = path
    .map(proseOf)
    .join('\n')
    .replace(/\]\([^)]*\)/g, ']');
  expect(prose.split(/\s+/).filter((word) => /\w/.test(word)).length).toBeLessThan(10_000);
});

test('the docs name the versions of Nest that are tested', () => {
  const page = read('docs/adopting.md');
  for (const folder of ['.', 'test/nest10', 'test/nest11.0', 'test/nest11']) {
    const { dependencies, devDependencies } = JSON.parse(read(join(folder, 'package.json')));
    expect(page).toContain({ ...dependencies, ...devDependencies }['@nestjs/core']);
  }
});
