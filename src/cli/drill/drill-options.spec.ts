import { expect, test } from '@jest/globals';
import { parseDrillOptions } from './drill-options.js';

const parse = (...flags) =>
  parseDrillOptions([
    'drill',
    '--url',
    'http://127.0.0.1:3000/a',
    ...flags,
    '--',
    'node',
    '--json',
  ]);

test("the command's own flags are left to it", () => {
  expect(parse()).toMatchObject({
    command: ['node', '--json'],
    json: false,
    method: 'GET',
    lagMs: 1000,
  });
});

test.each([
  [[], { lagMs: 1000, isAsInPod: true, skipsDelay: false }],
  [['--verify', 'true'], { lagMs: 0, isAsInPod: false, skipsDelay: true }],
  [['--verify', 'true', '--lag', '1s'], { lagMs: 1000, isAsInPod: false, skipsDelay: false }],
  [['--lag', '0'], { lagMs: 0, isAsInPod: false, skipsDelay: false }],
])('%j gives %j', (flags, expected) => {
  expect(parse(...flags)).toMatchObject(expected);
});

test.each([
  ['localhost:3000/orders', 'ready', 'http://localhost:3000/ready'],
  ['https://[::1]:3000/a/b', '/ready?x=1', 'https://[::1]:3000/ready?x=1'],
  ['http://127.0.0.2:3000', '127.0.0.1:9000/ready', 'http://127.0.0.1:9000/ready'],
])('--url %s with --ready %s probes %s', (url, ready, probed) => {
  expect(parse('--url', url, '--ready', ready).ready.href).toBe(probed);
});

test.each([
  ['--url', 'http://example.invalid/', 'on loopback'],
  ['--url', 'http://127.0.0.1.example.invalid/', 'on loopback'],
  ['--url', 'http://localhost@example.invalid/', 'on loopback'],
  ['--ready', '//example.invalid/ready', 'on loopback'],
  ['--url', 'orders', 'a URL'],
  ['--header', 'no colon', 'one line'],
  ['--header', 'A: b\r\nC: d', 'one line'],
  ['--method', 'FETCH', 'an HTTP method'],
  ['--rate', '0', 'a whole number'],
  ['--lag', 'soon', 'a duration'],
])('%s %j is refused', (flag, value, expected) => {
  expect(() => parse(flag, value)).toThrow(`${flag} must be ${expected}`);
});

test('the command is required', () => {
  expect(() => parseDrillOptions(['drill', '--url', 'localhost:3000'])).toThrow('after --');
});
