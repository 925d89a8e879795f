import { formatMs, listNames, oneLine } from '../../util/text.js';
import { Phase } from '../phase.js';
import type { PlanData, PlannedStep, WaitReason } from './plan-data.js';

const EXPLANATIONS: Record<WaitReason, string> = {
  injection: 'injects it',
  declaration: 'declared earlier',
  'module-class': 'a provider of this module',
  'module-order': "Nest's order of modules",
  priority: 'higher priority',
  'no-owner': 'this step has no owner',
  sequence: 'built-in sequence',
};

export function planAsText(plan: PlanData): string {
  const heading =
    `Shutdown plan: timeout ${formatMs(plan.timeoutMs)}, reserve ${formatMs(plan.reserveMs)}, ` +
    `readiness delay ${formatMs(plan.readinessDelayMs)}`;
  const lines = plan.phases.flatMap(({ phase, steps }) =>
    steps.length > 0 ? [phase, ...steps.flatMap(stepAsText)] : [`${phase} (no steps)`],
  );
  if (plan.phases.some(({ steps }) => steps.some(({ mayStartEarly }) => mayStartEarly))) {
    lines.push(
      'When the reserve begins, a provider with a long call gets its onModuleDestroy at once.',
    );
  }
  return [heading, ...lines].join('\n');
}

function stepAsText({
  name,
  priority,
  limitMs,
  stopsIn,
  waitsFor,
  waitsForMore,
}: PlannedStep): string[] {
  const facts = [
    `up to ${formatMs(limitMs)}`,
    ...(priority === 0 ? [] : [`priority ${priority}`]),
    ...(stopsIn === Phase.Announce ? ['stops as the shutdown begins'] : []),
  ].join(', ');
  const waits = [...new Set(waitsFor.map(({ why }) => why))].map((why) => {
    const names = waitsFor.filter((wait) => wait.why === why).map((wait) => wait.name);
    return `      after ${listNames(names, 5)} (${EXPLANATIONS[why]})`;
  });
  return [
    `  ${oneLine(name).padEnd(44)} ${facts}`,
    ...waits,
    ...(waitsForMore ? ['      and after others'] : []),
  ];
}

export function planAsMermaid(plan: PlanData): string {
  const phases = plan.phases.filter(({ steps }) => steps.length > 0);
  const lines = phases.flatMap(({ phase, steps }, index) => [
    `  subgraph ${phase}`,
    ...steps.flatMap(({ id, name, limitMs, waitsFor }) => [
      `    s${id}["${escapeLabel(name)}<br>up to ${formatMs(limitMs)}"]`,
      ...waitsFor.map((wait) => `    s${wait.id} -->|${wait.why}| s${id}`),
    ]),
    '  end',
    ...(index > 0 ? [`  ${phases[index - 1]!.phase} ==> ${phase}`] : []),
  ]);
  return ['flowchart TD', ...lines].join('\n');
}

function escapeLabel(text: string): string {
  return text.replace(/[^\p{L}\p{N} ._-]/gu, (char) => `#${char.codePointAt(0)};`);
}
