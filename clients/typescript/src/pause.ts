import { setTimeout } from "node:timers/promises";

/** Waits for a time, or until a signal. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => undefined);
}
