// The transport for a journal behind a server.

import { Refusal, SetupError, messageOf, warn } from "./errors.js";
import { parse, stringify } from "./json.js";
import { Lost, type Request, type Route, type Transport, bytesType, linesType } from "./transport.js";
import type { ErrorDetails } from "./types.js";

const commands: Route = { method: "POST", path: "/v1/commands", takes: "application/json", gives: "application/json" };

const maxRequestMiB = 16;

function requestJSON(body: unknown): string {
  const text = stringify(body);
  // The server hangs up on a larger one while it is sent, which would pass for a lost answer.
  if (Buffer.byteLength(text) > maxRequestMiB << 20) {
    throw new Refusal({ code: "too_large", message: `the request is over the limit of ${maxRequestMiB} MiB; split it` });
  }
  return text;
}

type Parameter = string | number | boolean | string[] | { [key: string]: string | string[] };

/** Spells a value as a URL's parameter: several for an array, and KEY=VALUE for an object. */
function parameterValues(value: Parameter): string[] {
  if (Array.isArray(value)) {
    return value.length > 0 ? value : [""]; // An empty value is refused. Dropped, it would match all.
  }
  if (typeof value === "object") {
    return Object.entries(value).flatMap(([key, member]) =>
      parameterValues(member).map((text) => `${key.replaceAll("%", "%25").replaceAll("=", "%3D")}=${text}`));
  }
  return [String(value)];
}

export class HTTPTransport implements Transport {
  readonly #url: string;
  readonly #token: string;

  constructor(url: string, token: string) {
    if (!URL.canParse(url) || /^\w+:\/\/[^/]*@|[?#]/.test(url)) {
      throw new SetupError("the URL must be as http://HOST:PORT, with no user, password or query");
    }
    if (!/^[ -~]+$/.test(token)) {
      throw new SetupError("a server needs a token of one line; give token or TASKJOURNAL_TOKEN");
    }
    this.#url = url.replace(/\/+$/, "");
    this.#token = token;
  }

  async send(request: Request, signal: AbortSignal): Promise<unknown> {
    const route = request.route ?? commands;
    const { body, ...parameters } = request.route ? request.fields : { body: { action: request.action, ...request.fields } };
    // A redirect would take the token to another address.
    const init: RequestInit = { method: route.method, redirect: "manual", signal, headers: { authorization: `Bearer ${this.#token}` } };
    if (route.takes) {
      init.headers = { ...init.headers as Record<string, string>, "content-type": route.takes };
      init.body = route.takes === bytesType ? body as Uint8Array : requestJSON(body);
    }
    const { status, content } = await this.#exchange(this.#address(route, parameters as Record<string, Parameter>), init);
    let refusal: Refusal;
    try {
      if (status === 200) {
        if (route.gives === linesType) {
          return content.toString().split("\n").filter(Boolean).map(parse);
        }
        if (route.gives === bytesType) {
          return content;
        }
        const result = parse(content.toString()) as { warnings?: string[] };
        result.warnings?.forEach(warn);
        return result;
      }
      const { error } = parse(content.toString()) as { error: ErrorDetails };
      refusal = new Refusal({ ...error, message: error.message.toString() });
    } catch {
      throw status >= 500 ? new Lost(`${this.#url} answered ${status}`, true) : // It is from a proxy, which may have passed the request on.
        new SetupError(`${this.#url} answered ${status}, and not as a journal's server does; check the address, and whether it is http or https`);
    }
    throw refusal;
  }

  #address(route: Route, parameters: Record<string, Parameter>): string {
    let path = route.path;
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(parameters)) {
      const texts = parameterValues(value);
      const [first = ""] = texts;
      if (path.includes(`{${name}}`) && !["", ".", "..", "/"].includes(first)) {
        path = path.replace(`{${name}}`, encodeURIComponent(first));
        continue;
      }
      // An id that no path can hold is a parameter, and the path has a dash in its place.
      path = path.replace(`{${name}}`, "-");
      texts.forEach((text) => query.append(name, text));
    }
    return this.#url + path + (query.size > 0 ? `?${query.toString()}` : "");
  }

  /** fetch itself gives up on a server that is silent for five minutes. */
  async #exchange(url: string, init: RequestInit): Promise<{ status: number; content: Buffer }> {
    try {
      const response = await fetch(url, init);
      return { status: response.status, content: Buffer.from(await response.arrayBuffer()) };
    } catch (error) {
      const cause = (error as Error).cause as NodeJS.ErrnoException | undefined;
      const why = cause?.message || cause?.code || messageOf(error);
      if (/CERT|UNABLE_TO_VERIFY/.test(cause?.code ?? "")) {
        throw new SetupError(`the certificate of ${this.#url} is not trusted (${why}); name its authority in NODE_EXTRA_CA_CERTS`);
      }
      if (/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E\w+UNREACH|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_.*)$/.test(cause?.code ?? "")) {
        throw new Lost(`${this.#url} cannot be reached (${why}); check the address, and that the server runs`, false);
      }
      throw new Lost(`${this.#url} gave no whole answer (${why})`, true);
    }
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}
