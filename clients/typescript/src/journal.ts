import { Calls } from "./calls.js";
import { Refusal, hasCode } from "./errors.js";
import type { Job } from "./job.js";
import type { LogRecord, Task } from "./types.js";
import { type WorkOptions, Worker } from "./worker.js";

const pollMs = 30_000;

/** A journal, with a method for each command and query. */
export class Journal extends Calls {
  /**
   * Calls a function for each of an agent's tasks. If it returns, the task is completed, and a value is
   * stored as the artifact "result". If it throws, the attempt has failed.
   */
  work<Input = unknown>(agent: string, work: (job: Job<Input>) => unknown, options: WorkOptions = {}): Promise<void> {
    return new Worker(this, agent, work, options).run();
  }

  /** Returns a task once it has ended or needs input, or throws a Refusal with the code timeout. */
  async wait(id: string, { timeoutMs = Infinity, signal }: { timeoutMs?: number; signal?: AbortSignal } = {}): Promise<Task> {
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      const left = deadline - performance.now();
      try {
        await this.taskState({ id, wait: `${Math.max(1, Math.ceil(Math.min(left, pollMs)))}ms` }, { signal });
        return await this.taskShow({ id }, { signal });
      } catch (error) {
        if (!hasCode(error, "timeout") || left <= pollMs) {
          throw error;
        }
      }
    }
  }

  /** Yields the records that follow a seq, and then each new one, until the signal aborts. */
  async *follow({ after = 0, signal }: { after?: number; signal?: AbortSignal } = {}): AsyncGenerator<LogRecord, void> {
    const hashAt = async (seq: number): Promise<string | undefined> => seq === 0 ? undefined : (await this.logRead({ from: seq, limit: 1 }, { signal }))[0]?.hash;
    let known = await hashAt(after);
    const changed = (): Refusal => new Refusal({ code: "history_changed", message: `the log no longer holds seq ${after} as it was read; read it from the start` });
    for (;;) {
      let page: LogRecord[];
      try {
        page = await this.logRead({ from: after + 1 }, { signal });
        // The last record is read again, since the journal may have been restored meanwhile.
        if (await hashAt(after) !== known) {
          throw changed();
        }
        if (page.length === 0) {
          await this.logHead({ after, wait: `${pollMs}ms` }, { signal });
        }
      } catch (error) {
        if (signal?.aborted) {
          return;
        }
        if (hasCode(error, "timeout")) {
          continue;
        }
        throw hasCode(error, "not_found") ? changed() : error;
      }
      for (const record of page) {
        [after, known] = [record.seq, record.hash];
        yield record;
      }
    }
  }
}
