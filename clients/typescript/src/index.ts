/** Workers and producers for Task Journal, on a local journal or through its server. */

export type { CallOptions, JournalOptions } from "./connection.js";
export { Canceled, JournalError, Refusal, SetupError, Unreachable } from "./errors.js";
export type { Job } from "./job.js";
export { Journal } from "./journal.js";
export { parse, stringify } from "./json.js";
export type * from "./types.js";
export type { WorkOptions } from "./worker.js";
