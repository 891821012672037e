// driver.mjs work JOBS LEASE [drain], or driver.mjs call. It is driver.py for TypeScript's client.

import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { Journal, JournalError, parse, stringify } from "taskjournal";

const [mode, jobs, lease, drain] = process.argv.slice(2);
const journal = new Journal({ program: process.env.PROGRAM });
const say = (value) => console.log(stringify(value));

async function work(job) {
  const what = job.input.do;
  say({ started: job.task.id });
  if (what === "echo") {
    job.log("echoing");
    await job.addUsage({ tokens: 1200, usd: 0.25 });
    await job.submit("raw", Uint8Array.of(0, 255, 10));
    return job.input.value;
  }
  if (what === "fail") {
    throw new Error("no good \udc80");
  }
  if (what === "ask") {
    job.log("unsure");
    return job.answer ?? job.ask("Which?");
  }
  if (what === "snooze") {
    job.snooze("1h", "later");
  }
  if (what === "await") {
    job.awaitChildren();
  }
  if (what === "split") {
    if (!job.task.children) {
      for (const value of "ab") {
        await job.createChild({ description: "A part", input: { do: "echo", value } });
      }
      job.awaitChildren();
    }
    let text = "";
    for (const child of job.task.children) {
      text += new TextDecoder().decode(await job.read(child.artifacts.find((a) => a.type === "result")));
    }
    return text;
  }
  for (let n = 0; what === "flood" && n < 60000; n++) {
    job.log("line", n);
  }
  if (what === "hold" || what === "flood") {
    job.write(job.input.print ?? "");
    try {
      while (!existsSync("go")) {
        await setTimeout(10, undefined, { signal: job.signal });
      }
    } catch (error) {
      await job.addUsage({ stops: 1 });
      say({ stopped: job.task.id });
      if (job.input.returns) {
        return;
      }
      throw error;
    }
    job.write(job.input.then ?? "");
    if (job.input.asks) {
      job.ask("Which?");
    }
  }
}

async function call(method, args) {
  if (method === "wait") {
    return journal.wait(args.id, { timeoutMs: args.timeout_ms });
  }
  if (method === "follow") {
    const records = [];
    for await (const record of journal.follow({ after: args.after })) {
      if (records.push(record) === args.count) {
        return records;
      }
    }
  }
  if (args.filter?.agent === null) { // This is what Python's None stands for here.
    args.filter.agent = undefined;
  }
  const result = await journal[method.replace(/[._](.)/g, (_, letter) => letter.toUpperCase())](args);
  return Buffer.isBuffer(result) ? result.toString("base64") : result;
}

function report(error) {
  if (!(error instanceof JournalError)) {
    throw error;
  }
  say({ error: error.name, code: error.code ?? "", message: error.message });
}

if (mode === "call") {
  for await (const line of createInterface({ input: process.stdin })) {
    await call(...parse(line)).then((result) => say({ result }), report);
  }
} else {
  await journal.work("bot", work, { jobs: Number(jobs), lease, drain: drain === "drain" }).catch(report);
  await journal.close();
}
