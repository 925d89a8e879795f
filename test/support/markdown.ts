import { readdirSync, readFileSync } from 'node:fs';

/** Every page of the repository. */
export const PAGES = ['.', 'docs', 'bench', 'sample'].flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith('.md'))
    .map((name) => (folder === '.' ? name : `${folder}/${name}`)),
);

const BLOCK = /^```(\w*)\n(.*?)^```/gms;

/** The code of the page's blocks in this language. With no language, of those that name none. */
export function blocksOf(page: string, language = '') {
  return [...readFileSync(page, 'utf8').matchAll(BLOCK)]
    .filter((block) => block[1] === language)
    .map((block) => block[2]);
}

export const proseOf = (page: string) => readFileSync(page, 'utf8').replace(BLOCK, '');

/** A shutdown's log in the form in which the docs show it, less what differs from run to run. */
export const withoutTimes = (log: string) =>
  log
    .replace(/^\[Nest\].* LOG /gm, '')
    .replace(/^.*Waiting for.*\n/gm, '')
    .replace(/(?<!within) [\d.]+ m?s\b/g, ' (time)');
