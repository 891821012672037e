import type { Code, ErrorDetails } from "./types.js";

/** The base of the client's errors. */
export class JournalError extends Error {
  override name = "JournalError";
}

/** The journal said no. The code is stable, and the message says what to do. */
export class Refusal extends JournalError {
  override name = "Refusal";
  readonly code: Code;

  constructor(readonly details: ErrorDetails) {
    super(`${details.message} [${details.code}]`);
    this.code = details.code;
  }
}

/** The journal gave no answer in time. If key is set, the write may have been stored: repeat the call with that key to settle it. */
export class Unreachable extends JournalError {
  override name = "Unreachable";

  constructor(message: string, readonly key?: string) {
    super(message);
  }
}

/** Something that trying again cannot mend, such as a jctl that is missing or too old. */
export class SetupError extends JournalError {
  override name = "SetupError";
}

/** The reason of a job's signal, once the job has been told to stop. */
export class Canceled extends JournalError {
  override name = "Canceled";
}

export function hasCode(error: unknown, ...codes: Code[]): boolean {
  return error instanceof Refusal && codes.includes(error.code);
}

/** Reports whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return error instanceof Unreachable || hasCode(error, "unavailable", "lock_timeout", "outcome_unknown", "canceled", "closed") ||
    error instanceof Refusal && error.details.temporary === true;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function warn(message: string): void {
  process.emitWarning(message, "TaskJournal");
}
