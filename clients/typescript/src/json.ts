import { randomUUID } from "node:crypto";

// An integer passes through JSON.parse and JSON.stringify as a string that starts with this, which no data can know.
const tag = randomUUID();
const tagged = new RegExp(`"${tag}(-?\\d+)"`, "g");

/** JSON.parse, in which an integer that a number cannot hold exactly becomes a bigint. */
export function parse(text: string): unknown {
  if (!/\d{16}/.test(text)) {
    return JSON.parse(text);
  }
  let inString = false;
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') {
      inString = !inString;
    }
    return !inString && /^-?[1-9]\d*$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${tag}${token}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) => typeof value === "string" && value.startsWith(tag) ? BigInt(value.slice(tag.length)) : value);
}

/** JSON.stringify, which writes a bigint's digits, and refuses NaN and Infinity where that would write null. */
export function stringify(value: unknown): string {
  const text = JSON.stringify(value, (_, member: unknown) => {
    if (typeof member === "number" && !Number.isFinite(member)) {
      throw new TypeError(`JSON has no ${member}; give a finite number, or null`);
    }
    return typeof member === "bigint" ? `${tag}${member}` : member;
  });
  return text.replace(tagged, "$1");
}
