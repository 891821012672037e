// Choosing a transport, giving writes keys, and repeating what has had no answer.

import { randomUUID } from "node:crypto";

import { ApplyTransport } from "./apply.js";
import { Refusal, Unreachable, hasCode, isTransient } from "./errors.js";
import { HTTPTransport } from "./http.js";
import { pause } from "./pause.js";
import { Lost, type Request, type Route, type Transport } from "./transport.js";
import type { ClaimReply } from "./types.js";

export interface JournalOptions {
  /** A directory, a postgres:// URL or a server's URL. It, actor and token default as they do for jctl. */
  journal?: string | undefined;
  /** Through a server the actor is the token's. */
  actor?: string | undefined;
  token?: string | undefined;
  /** The default is jctl. */
  program?: string | undefined;
  /** How long a call goes on trying while the journal is away. The default is 30 seconds. */
  retryForMs?: number | undefined;
}

export interface CallOptions {
  /** Gives the call up. A write may be stored all the same. */
  signal?: AbortSignal | undefined;
  retryForMs?: number | undefined;
  /** How long each try may take. */
  timeoutMs?: number | undefined;
}

export class Connection {
  /** @internal Whether the address has ever answered. If not, it is more likely wrong than away. */
  reached = false;
  readonly #transport: Transport;
  readonly #retryForMs: number;

  /** Names a journal. Nothing is started or sent until the first call. */
  constructor(options: JournalOptions = {}) {
    const name = options.journal || process.env.TASKJOURNAL;
    this.#transport = name !== undefined && /^https?:\/\//i.test(name) ?
      new HTTPTransport(name, (options.token || process.env.TASKJOURNAL_TOKEN || "").trim()) :
      new ApplyTransport(options.program ?? "jctl", name, options.actor);
    this.#retryForMs = options.retryForMs ?? 30_000;
  }

  /** Ends the child process, if there is one. A program can end without this. */
  close(): Promise<void> {
    return this.#transport.close();
  }

  /** @internal */
  protected async call<Result>(action: string, routes: Map<string, Route>, args: object, options: CallOptions = {}): Promise<Result> {
    const route = routes.get(action);
    const fields: Record<string, unknown> = Object.fromEntries(Object.entries(args).filter(([, value]) => value !== undefined));
    if (fields.filter) { // Left out, an unset value would select more tasks. The journal refuses a null.
      fields.filter = JSON.parse(JSON.stringify(fields.filter, (_, value: unknown) => value ?? null)) as unknown;
    }
    // A renewal that arrives twice does no harm, and a key would be kept for ever.
    const ownKey = fields.key === undefined && (route ? action === "artifact.upload" : action !== "inbox.renew");
    if (ownKey) {
      fields.key = randomUUID();
    }
    const result = await this.#settle({ action, fields, route }, options);
    const reply = result as ClaimReply;
    if (ownKey && reply.deduplicated) { // Nobody else has the key, so the first answer was lost on its way here.
      reply.deduplicated = false;
      if (action === "inbox.claim") {
        reply.spawn = reply.claim.end_seq === undefined;
      }
    }
    return result as Result;
  }

  async #settle(request: Request, options: CallOptions): Promise<unknown> {
    let failingSince: number | undefined;
    let unknown = false;
    for (let ms = 20; ; ms = Math.min(2 * ms, 1000)) {
      options.signal?.throwIfAborted();
      try {
        const result = await this.#try(request, options);
        this.reached = true;
        return result;
      } catch (failure) {
        const sent = failure instanceof Lost && failure.sent;
        this.reached ||= sent || failure instanceof Refusal;
        options.signal?.throwIfAborted();
        if (!(failure instanceof Lost) && !isTransient(failure)) {
          throw failure;
        }
        unknown ||= sent || hasCode(failure, "outcome_unknown");
        failingSince ??= performance.now();
        if (!this.reached || performance.now() - failingSince >= (options.retryForMs ?? this.#retryForMs)) {
          const { message } = failure as Error;
          const { key } = request.fields;
          if (unknown && typeof key === "string") {
            throw new Unreachable(`${message}; ${request.action} may be stored, so repeat it with the key ${key}`, key);
          }
          throw failure instanceof Refusal ? failure : Object.assign(new Unreachable(message), { cause: failure });
        }
      }
      await pause(ms, options.signal);
    }
  }

  /** A signal of its own for each try leaves no listener on the caller's, which may live long. */
  async #try(request: Request, { signal, timeoutMs }: CallOptions): Promise<unknown> {
    const attempt = new AbortController();
    const giveUp = (): void => attempt.abort();
    const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
    signal?.addEventListener("abort", giveUp);
    try {
      return await this.#transport.send(request, attempt.signal);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
    }
  }
}
