// Long work on the caller's thread is done in pieces, so that its event loop keeps turning.

/** Yields `values` in order, and lets other work run between one slice and the next. */
export async function* slicesOf<Values extends Float32Array | Uint8Array>(
  values: Values,
  size: number,
): AsyncGenerator<Values, void> {
  for (let start = 0; start < values.length; start += size) {
    if (start > 0) await nextTurn();
    yield values.subarray(start, start + size) as Values;
  }
}

/** A message, since a browser slows the timers of a hidden tab to one a second. */
function nextTurn(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.addEventListener('message', () => resolve(port1.close()));
    port1.start();
    port2.postMessage(undefined);
  });
}
