// The transport for a journal in files or PostgreSQL: a long-lived `jctl apply`.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";

import { Refusal, SetupError, messageOf, warn } from "./errors.js";
import { parse, stringify } from "./json.js";
import { Lost, type Request, type Transport, bytesType, linesType } from "./transport.js";
import type { ErrorDetails } from "./types.js";

/** The fields that the transport reads of a line from the child. */
interface Answer {
  request_id?: string;
  line?: number;
  error?: ErrorDetails;
  warning?: { message: string };
  content?: string;
  records?: unknown[];
}

/** One process of `jctl apply`. A request's id is the number of its line. */
class Child {
  ended = false;
  /** Why it could not be started, or has exited. */
  failure: Refusal | SetupError | undefined;
  lastWords = "";
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #closed: Promise<void>;
  readonly #awaited = new Map<string, (answer: Answer | Lost) => void>();
  #lines = 0;
  #answers = 0;
  #closing = false;

  constructor(program: string, cwd: string, env: NodeJS.ProcessEnv) {
    // Detached, it is spared Ctrl-C, and so can record the last results.
    this.#process = spawn(program, ["apply", "--json"], { cwd, env, detached: true, windowsHide: true });
    this.#process.on("error", (error) => {
      this.failure ??= new SetupError(`${program} cannot be started (${error.message}); install Task Journal and put jctl on the PATH, or give its path as program`);
    });
    this.#process.stdin.on("error", () => undefined); // Its exit tells every request.
    createInterface({ input: this.#process.stdout }).on("line", (text) => this.#readAnswer(text));
    createInterface({ input: this.#process.stderr }).on("line", (text) => this.#readWarning(text));
    this.#closed = new Promise((resolve) => this.#process.on("close", (status, signal) => {
      this.ended = true;
      for (const settle of this.#awaited.values()) {
        settle(new Lost(`jctl apply ended with ${signal ?? `status ${status}`}`, true));
      }
      resolve();
    }));
  }

  ask(line: Record<string, unknown>, signal?: AbortSignal): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.ended || signal?.aborted) {
        throw new Lost("the request was not sent to jctl apply", false);
      }
      const id = String(this.#lines + 1);
      const text = stringify({ request_id: id, ...line });
      const giveUp = (): void => settle(new Lost("jctl apply gave no answer in time", true));
      const settle = (answer: Answer | Lost): void => {
        signal?.removeEventListener("abort", giveUp);
        this.#awaited.delete(id);
        this.#holdProgram();
        if (answer instanceof Lost) {
          reject(answer);
        } else {
          resolve(answer);
        }
      };
      signal?.addEventListener("abort", giveUp);
      this.#lines++;
      this.#awaited.set(id, settle);
      this.#holdProgram();
      this.#process.stdin.write(text + "\n");
    });
  }

  /** The child keeps the program alive only while something waits for it. */
  #holdProgram(): void {
    const { stdin, stdout, stderr } = this.#process;
    for (const handle of [this.#process, stdin as Socket, stdout as Socket, stderr as Socket]) {
      handle[this.#awaited.size > 0 || this.#closing ? "ref" : "unref"]();
    }
  }

  #readAnswer(text: string): void {
    try {
      const { request_id: id, ...answer } = parse(text) as Answer;
      this.#answers++;
      // The refusal of a line that is too long has only the line's number.
      this.#awaited.get(id ?? answer.line!.toString())?.(answer);
    } catch {
      this.#process.kill("SIGKILL"); // It died within a line, or it is some other program.
    }
  }

  #readWarning(text: string): void {
    try {
      const said = parse(text) as Answer;
      if (said.error) {
        this.failure = new Refusal(said.error);
      } else {
        warn(said.warning!.message);
      }
    } catch {
      this.lastWords = text;
    }
  }

  close(): Promise<void> {
    this.#closing = true;
    this.#holdProgram();
    if (this.#answers < this.#lines && !this.ended) { // A wait would outlast the end of its input.
      this.#process.kill();
    }
    this.#process.stdin.end();
    return this.#closed;
  }
}

/** It starts a child at the first request, and another whenever that has died. */
export class ApplyTransport implements Transport {
  readonly #program: string;
  readonly #cwd = process.cwd();
  readonly #env: NodeJS.ProcessEnv;
  #child: Child | undefined;
  #starting: Promise<Child> | undefined;
  #closed = false;

  constructor(program: string, journal: string | undefined, actor: string | undefined) {
    this.#program = program;
    // The journal's name may hold a password, so it stays off the command line.
    this.#env = { ...process.env, TASKJOURNAL: journal, TASKJOURNAL_ACTOR: actor ?? process.env.TASKJOURNAL_ACTOR };
  }

  async send({ action, fields, route }: Request, signal: AbortSignal): Promise<unknown> {
    const body = route?.takes === bytesType ? { body: Buffer.from(fields.body as Uint8Array).toString("base64") } : {};
    const answer = await (await this.#running()).ask({ action, ...fields, ...body }, signal);
    if (answer.error) {
      delete answer.error.request_id;
      throw new Refusal({ ...answer.error, message: answer.error.message.replace(/^line \d+: /, "") });
    }
    if (route?.gives === bytesType) {
      return Buffer.from(answer.content ?? "", "base64");
    }
    return route?.gives === linesType ? answer.records : answer;
  }

  async #running(): Promise<Child> {
    if (this.#closed) {
      throw new SetupError("the journal has been closed; open it again");
    }
    if (this.#child && !this.#child.ended) {
      return this.#child;
    }
    this.#starting ??= this.#start().finally(() => {
      this.#starting = undefined;
    });
    return this.#starting;
  }

  async #start(): Promise<Child> {
    const child = new Child(this.#program, this.#cwd, this.#env);
    let answer: Answer;
    try {
      answer = await child.ask({ action: "machine.list" });
    } catch (lost) {
      throw child.failure ?? (this.#child ? new Lost(messageOf(lost), false) :
        new SetupError(`${this.#program} did not answer as Task Journal's jctl does (${child.lastWords || messageOf(lost)}); check which program that is`));
    }
    if (answer.error?.code === "invalid_transport_request") {
      await child.close();
      throw new SetupError(`${this.#program} is too old for this client, since its apply takes no queries; install a later release`);
    }
    this.#child = child;
    return child;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#starting?.catch(() => undefined);
    await this.#child?.close();
  }
}
