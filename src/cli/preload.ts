// `check` and the drill have Node load this first, so that a timer which a module sets as it loads is seen too.
import { join } from 'node:path';
import { recorder } from '../process/recorder.js';

recorder(join(__dirname, '../../'));
