// torch and transformers take ten seconds to load, so the scripts that need them share one Python.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';

const SERVER = `
import contextlib, io, json, os, sys, traceback
import torch  # before the others, whose C++ library may be older than the one it needs

answers = os.fdopen(3, "w")
for line in sys.stdin:
    source, sys.argv[1:] = json.loads(line)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed, torch.enable_grad():
            exec(source, {"__name__": "__main__"})
        answer = {"printed": printed.getvalue()}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), file=answers, flush=True)`;

let server: ReturnType<typeof startServer> | undefined;

/** It ends when its input does, with this process. */
function startServer(python: string) {
  const { stdin, stdio } = spawn(python, ['-c', SERVER], { stdio: ['pipe', 'ignore', 'ignore', 'pipe'] });
  return { stdin, answers: createInterface(stdio[3])[Symbol.asyncIterator]() };
}

/** Runs a script's text with these arguments, and parses the last line that it prints as JSON. */
export async function askPython(python: string, source: string, ...args: string[]) {
  server ??= startServer(python);
  server.stdin.write(`${JSON.stringify([source, args])}\n`);
  const { value, done } = await server.answers.next();
  if (done) {
    server = undefined;
    throw new Error(`${python} ended without an answer. Check that it can import torch.`);
  }
  const { printed, error } = JSON.parse(value);
  if (error) throw new Error(error);
  return JSON.parse(printed.trim().split('\n').at(-1));
}
