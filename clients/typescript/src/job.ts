import { setMaxListeners } from "node:events";
import { format } from "node:util";

import type { Calls } from "./calls.js";
import type { CallOptions } from "./connection.js";
import type { Output } from "./output.js";
import type { Claim, ClaimReply, Receipt, Task, TaskCreateArgs, TaskState } from "./types.js";

/** Unwinds a function that has ended its attempt. */
export class Ended extends Error {
  override message = "the job has ended its attempt; let this pass";
}

/** One attempt at a task. Input is what the function takes its input to be, which nothing checks. */
export class Job<Input = unknown> {
  readonly task: Task;
  readonly claim: Claim;
  readonly input: Input;
  /** Aborts when the work must stop: its task was canceled, or its lease has been lost. */
  readonly signal: AbortSignal;
  /**
   * @internal The command that ends the attempt in the place of a finish. It is given only once the
   * function has unwound, so that no other worker has the task while this one still runs.
   */
  ending: ((options: CallOptions) => Promise<unknown>) | undefined;
  readonly #journal: Calls;
  readonly #output: Output;
  readonly #options: CallOptions;

  /** @internal */
  constructor(journal: Calls, claimed: ClaimReply, output: Output, signal: AbortSignal) {
    this.task = claimed.task;
    this.claim = claimed.claim;
    this.input = claimed.task.input as Input;
    this.signal = signal;
    this.#journal = journal;
    this.#output = output;
    // Its calls outlast an outage for as long as its lease does. After that each is tried once, so that it can report its last usage.
    this.#options = {
      get retryForMs() {
        return signal.aborted ? 0 : Infinity;
      },
    };
    setMaxListeners(0, signal);
  }

  /** The answer to the task's latest question, if it has had one. */
  get answer(): string | undefined {
    const resumed = this.task.history?.findLast((event) => event.from === "input-required")?.seq ?? 0;
    return this.task.messages?.findLast((message) => message.seq < resumed)?.parts?.map((part) => part.text ?? "").join("");
  }

  /** Adds to the attempt's output, which others can follow while it runs. */
  write(text: string): void {
    this.#output.write(text);
  }

  /** Writes a line, as console.log does. */
  log(...values: unknown[]): void {
    this.write(format(...values) + "\n");
  }

  /** Stores an artifact: bytes, a string as text, or anything else as JSON. */
  async submit(type: string, content: unknown, { name }: { name?: string } = {}): Promise<Receipt> {
    const named = { claim: this.claim.id, type, name };
    const body = typeof content === "string" ? Buffer.from(content) : content;
    const reply = await (body instanceof Uint8Array ?
      this.#journal.artifactUpload({ ...named, body }, this.#options) :
      this.#journal.artifactSubmit({ ...named, data: content }, this.#options));
    return reply.artifact!;
  }

  /** Returns the content of an artifact, such as one in task.upstream or task.children. */
  read({ digest, run }: Receipt): Promise<Uint8Array> {
    return this.#journal.blobRead({ digest, run }, this.#options);
  }

  /** Adds to what the attempt has used, such as { tokens: 1200 }. */
  async addUsage(usage: Record<string, number | bigint>): Promise<void> {
    await this.#journal.inboxUsage({ claim: this.claim.id, usage }, this.#options);
  }

  /** Creates a sub-task. With a key, a later attempt of this task finds it and adds none. */
  async createChild(child: Omit<TaskCreateArgs, "parent">): Promise<TaskState> {
    const reply = await this.#journal.taskCreate({ ...child, parent: this.task.id }, this.#options);
    return reply.task!;
  }

  /** Ends the attempt. The next starts when the children have ended, and has their results. */
  awaitChildren(): never {
    this.ending = (options) => this.#journal.inboxAwait({ claim: this.claim.id }, options);
    throw new Ended();
  }

  /** Ends the attempt with a question. The next starts when it has been answered. */
  ask(question: string): never {
    this.ending = (options) => this.#journal.inboxAsk({ claim: this.claim.id, text: question }, options);
    throw new Ended();
  }

  /** Gives the task back for a duration, such as "10m", or until a time in RFC 3339. */
  snooze(delay: string, reason?: string): never {
    this.ending = (options) => this.#journal.inboxRelease({ claim: this.claim.id, not_before: delay, reason, by_holder: true }, options);
    throw new Ended();
  }
}
