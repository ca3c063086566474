#!/usr/bin/env node
import { main } from '../dist/cli/main.js';
import { outliveTerminal } from '../dist/pipeline/process/hang-up.js';

outliveTerminal();
await main(process.argv.slice(2));
