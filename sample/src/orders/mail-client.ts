import { setTimeout } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { CallGate } from 'nestjs-predestroy';
import { config } from '../config.js';

@Injectable()
export class MailClient {
  constructor(private readonly gate: CallGate) {}

  send(text: string, callerSignal: AbortSignal): Promise<void> {
    return this.gate.run(async (gateSignal) => {
      const signal = AbortSignal.any([callerSignal, gateSignal]);
      if (!config.mailUrl) return setTimeout(500, undefined, { signal });
      const response = await fetch(config.mailUrl, { method: 'POST', body: text, signal });
      if (!response.ok) throw new Error(`The mail service answered ${response.status}.`);
    });
  }
}
