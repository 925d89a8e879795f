import { expect, test } from '@jest/globals';
import { parseCheckOptions } from './check/check-options.js';
import { applyPolicy } from './policy.js';

const NOTE = { cause: 'timer-pending', fatal: false, message: 'src/mail.ts:3 (Mail.send)' };
const LOSS = { cause: 'work-cut', fatal: true, message: 'Mail.send: cut' };
const STEPS = ['http', 'bullmq mail events', 'bullmq sms-retry', 'pg-boss pdf, csv'];

const judge = (flags, findings = []) =>
  applyPolicy(parseCheckOptions(['check', ...flags, '--', 'node']), findings, STEPS);

test.each([
  [[], [NOTE], true],
  [['--strict'], [], true],
  [['--strict'], [NOTE], false],
  [['--strict', '--allow', 'src/sms.ts'], [NOTE], false],
  [['--strict', '--allow', 'src/sms.ts', '--allow', 'src/mail.ts'], [NOTE], true],
  [['--strict', '--allow', 'timer-pending'], [NOTE], true],
  [['--allow', 'Mail.send'], [NOTE, LOSS], false],
  [['--allow', 'work-cut'], [LOSS], true],
])('%j with %j passes: %s', (flags, findings, passed) => {
  expect(judge(flags, findings).passed).toBe(passed);
});

test.each([
  ['bullmq sms-retry', true],
  ['sms-retry', true],
  ['pg-boss csv', true],
  ['pg-boss', true],
  ['sms', false],
  ['bullmq mail', false],
])('--expect %j passes: %s', (step, passed) => {
  expect(judge(['--expect', 'http', '--expect', step]).passed).toBe(passed);
});

test.each(['--allow', '--expect'])('%s with empty text is refused', (flag) => {
  expect(() => judge([flag, ' '])).toThrow(`${flag} must be a non-empty string`);
});
