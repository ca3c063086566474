#!/usr/bin/env node
import { outliveTerminal } from '../dist/bundle/pipeline-process-hang-up.js';

// Before the rest is loaded, since a terminal may be closed just after `nohup hubert-pretrain … &`.
outliveTerminal();
const { main } = await import('../dist/bundle/cli-main.js');
await main(process.argv.slice(2));
