// Calls the server, with the token.
import { token } from "./token.js";

/** The server's answer to what it will not do. */
export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** No answer came from the server. */
export class Unreachable extends Error {}

/**
 * @param {unknown} error
 * @param {string[]} codes
 */
export const isRefusal = (error, ...codes) => error instanceof Refusal && codes.includes(error.code);

/**
 * Reports whether an error of a query means that the token is of no more use here.
 * @param {unknown} error
 */
export const isAuthFailure = (error) => isRefusal(error, "missing_authenticated_authority", "wrong_role");

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof Refusal) return `${isRefusal(error, "corrupt") ? "Damaged: " : ""}${error.message}`;
  if (error instanceof Unreachable) return `The server is unreachable: ${error.message}. Check that serve is running.`;
  return `The server did not give a whole answer (${error}). Try again, and verify the journal if it recurs.`;
}

/**
 * Leaves out what is empty, which the server would refuse.
 * @param {Params} params
 */
export function query(params) {
  const text = new URLSearchParams(Object.entries(params).flatMap(([name, value]) => value ? [[name, String(value)]] : [])).toString();
  return text && `?${text}`;
}

/**
 * Parses JSON. A number that JavaScript would spell with other digits becomes raw JSON, which
 * JSON.stringify writes as it was read.
 * @param {string} text
 * @returns {any} what the caller declares, from shapes.d.ts
 */
export const parse = (text) => JSON.parse(text, (_, value, { source = "" } = {}) =>
  typeof value === "number" && source && source !== String(value) ? JSON.rawJSON(source) : value);

const gatewayStatuses = [502, 503, 504];

/**
 * The path is relative, so that the page also works under a proxy's prefix.
 * @param {string} path
 * @param {RequestInit} options
 */
async function call(path, options) {
  let response;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers: { Authorization: `Bearer ${token.held()}` }, credentials: "omit", cache: "no-store", redirect: "error" });
  } catch (error) {
    if (error instanceof TypeError) throw new Unreachable("the connection failed");
    if (error instanceof DOMException && error.name === "TimeoutError") throw new Unreachable("it did not answer in time");
    throw error;
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  if (body?.error?.message) throw new Refusal(body.error);
  if (gatewayStatuses.includes(response.status)) throw new Unreachable(`a proxy answered with the status ${response.status}`);
  throw new Refusal({ code: "", message: `the server answered with the status ${response.status}` });
}

// A browser opens six connections to a server. Slow queries must leave some for polls and commands.
let freeSlots = 4;
/** @type {(() => void)[]} */
const queued = [];

/**
 * Makes a query in its turn. An id goes among the parameters, with "-" in its place in the path,
 * since a path cannot hold every id.
 * @template T
 * @param {string} path
 * @param {Params} params
 * @param {AbortSignal | undefined} signal
 * @param {(response: Response) => Promise<T>} consume
 */
export async function read(path, params, signal, consume) {
  if (freeSlots > 0) freeSlots--;
  else await new Promise((resolve) => queued.push(() => resolve(undefined)));
  try {
    return await consume(await call(path + query(params), { signal }));
  } finally {
    const next = queued.shift();
    if (next) next();
    else freeSlots++;
  }
}

/** @param {Response} response */
const json = async (response) => parse(await response.text());

/**
 * @param {string} path
 * @param {Params} params
 * @param {AbortSignal} [signal]
 */
export const get = (path, params, signal) => read(path, params, signal, json);

const quickMS = 3000;
const commandMS = 20_000; // A command may wait for the write lock.

/**
 * Makes a query that a sound server answers at once. It does not wait its turn, and gives up after a few seconds.
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export const getQuickly = async (path, signal) =>
  json(await call(path, { signal: AbortSignal.any([AbortSignal.timeout(quickMS), ...signal ? [signal] : []]) }));

/**
 * @param {Command} command
 * @returns {Promise<Reply>}
 */
export const post = async (command) => json(await call("commands", { method: "POST", body: JSON.stringify(command), signal: AbortSignal.timeout(commandMS) }));

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
