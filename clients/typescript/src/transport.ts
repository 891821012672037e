export const bytesType = "application/octet-stream";
export const linesType = "application/x-ndjson";

/** How a query is asked of a server. takes and gives are media types. */
export interface Route {
  method: string;
  path: string;
  takes: string;
  gives: string;
}

/** An action with its fields. A command has no route. */
export interface Request {
  action: string;
  fields: Record<string, unknown>;
  route: Route | undefined;
}

/** A request has had no answer. sent says whether it may have arrived. */
export class Lost extends Error {
  constructor(message: string, readonly sent: boolean) {
    super(message);
  }
}

export interface Transport {
  /** Tries a request once, until signal gives it up. It throws a Refusal, a Lost or a SetupError. */
  send(request: Request, signal: AbortSignal): Promise<unknown>;
  close(): Promise<void>;
}
