#!/usr/bin/env bun
// Inspect or control one GJC session through `gjc sdk session`. No dependencies; Bun or Node.
//
//   direct-sdk.ts --repo DIR --session-id ID
//   direct-sdk.ts --repo DIR --session-id ID --mode control --operation turn.prompt --input JSON
//
// A control prints a challenge on stderr and needs it typed back on stdin. With `--input -`, the
// line before that one holds the JSON, so that no text shows in `ps`. Needs GJC 0.17.3 or newer.

import { spawnSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";

const QUERIES = [
  "session.metadata", "context.get", "goal.list/get",
  "todo.list", "workflow.gates.list", "session.stats",
];
const CONTROLS = [
  "turn.prompt", "turn.steer", "turn.follow_up", "ask.answer",
  "workflow.gate_answer", "todo.replace", "session.switch", "session.rename",
];
const SECRET_KEY = /secret|token|password|credential|authorization|api[_-]?key/i;
// GJC's own limits add up to 75 s. Ending it sooner would turn a known outcome into an unknown one.
const TIME_LIMIT_MS = 90_000;
const MAX_REPLY_BYTES = 256 * 2 ** 20;
// Even a read makes GJC write into the checkout. Only these folders of a session hold work.
const STATE = ["**/.gjc/state/", "**/.gjc/_session-*/*"];
const WORK = ["plans", "specs", "ultragoal", "reports", "rlm", "autoresearch"];

type JsonObject = Record<string, unknown>;
type Entry = { status: string; source: string; reason?: string; value?: unknown; failure?: unknown };
type ReadLine = () => Promise<string>;

class UsageError extends Error {}

class CallError extends Error {
  envelope: unknown;
  constructor(reason: string, envelope?: unknown) {
    super(reason);
    this.envelope = envelope;
  }
}

function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function at(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => (isObject(inner) ? inner[key] : undefined), value);
}

function parse(text: string, onSecret: () => unknown): unknown {
  try {
    return JSON.parse(text.trim(), (key, value) => (SECRET_KEY.test(key) ? onSecret() : value));
  } catch {
    return undefined;
  }
}

/** Return a successful reply. Missing JSON is a failure, and stderr is never passed on. */
function gjc(repo: string, args: string[], stdin?: JsonObject): unknown {
  const flags = stdin ? ["--json-input-stdin", "--json"] : ["--json"];
  const done = spawnSync(process.env.GJC_BIN || "gjc", ["sdk", "session", ...args, ...flags], {
    cwd: repo,
    env: { GJC_SDK_BROKER_AUTOSTART: "0", ...process.env },
    input: stdin && JSON.stringify(stdin),
    stdio: [stdin ? "pipe" : "ignore", "pipe", "ignore"],
    encoding: "utf8",
    timeout: TIME_LIMIT_MS,
    killSignal: "SIGKILL",
    maxBuffer: MAX_REPLY_BYTES,
  });
  const code = at(done.error, "code");
  if (code === "ENOENT" || code === "EACCES") throw new CallError("gjc_missing");
  if (code === "ETIMEDOUT") throw new CallError("timeout");
  const reply = parse(done.stdout ?? "", () => "[REDACTED]");
  if (at(reply, "schema") === "gjc.command-error") {
    throw new CallError(String(at(reply, "error", "code")), reply);
  }
  if (done.status !== 0 || at(reply, "ok") !== true) {
    throw new CallError(done.status === 2 ? "gjc_too_old" : "protocol_error");
  }
  return reply;
}

/** Keep GJC's runtime state, which holds the session's token, out of every commit. */
function ignoreState(repo: string): void {
  const found = spawnSync("git", ["rev-parse", "--git-path", "info/exclude"], {
    cwd: repo, encoding: "utf8", timeout: TIME_LIMIT_MS,
  });
  try {
    if (found.error) throw found.error;
    if (found.status !== 0) return; // It is no repository.
    const path = resolve(repo, found.stdout.replace(/\n$/, ""));
    const old = existsSync(path) ? readFileSync(path, "utf8") : "";
    if (STATE.every((line) => old.split(/\r?\n/).includes(line))) return;
    const lines = ["", ...STATE, ...WORK.map((folder) => `!**/.gjc/_session-*/${folder}/`), ""];
    mkdirSync(dirname(path), { recursive: true });
    appendFileSync(path, lines.join(old.includes("\r\n") ? "\r\n" : "\n"));
  } catch (error) {
    process.stderr.write(`Could not have Git ignore GJC's runtime state: ${error}\n`);
  }
}

/** Identify the session's host. GJC itself would also serve another repository's session. */
function liveHost(repo: string, sessionId: string): string {
  const rows = at(gjc(repo, ["list", "--scope=repo"]), "result", "sessions");
  if (!Array.isArray(rows)) throw new CallError("protocol_error");
  const [row, rival] = rows.filter((each) => at(each, "sessionId") === sessionId);
  if (!row || rival) throw new CallError(row ? "ambiguous_session" : "not_in_repository");
  if (row.live !== true || !row.endpointGeneration) throw new CallError("not_live");
  ignoreState(repo);
  return JSON.stringify([row.pid, row.endpointGeneration, row.hostIncarnation]);
}

function unavailable(source: string, error: unknown): Entry {
  if (!(error instanceof CallError)) throw error;
  return { status: "unavailable", source, reason: error.message, failure: error.envelope };
}

function read(repo: string, sessionId: string, source: string): Entry {
  let value: unknown;
  try {
    value = gjc(repo, ["raw", "query", sessionId, `--query=${source}`]);
  } catch (error) {
    return unavailable(source, error);
  }
  const items = at(value, "page", "items");
  if (!Array.isArray(items) || items.some((i) => at(i, "reason") === "goal_state_unavailable")) {
    return { status: "unknown", source, reason: "unreadable" };
  }
  if (at(value, "page", "complete") === true && !items.some((item) => at(item, "error"))) {
    return { status: "confirmed", source, value };
  }
  if (!items.length) return { status: "unknown", source, reason: "partial" };
  return { status: "inferred", source, reason: "partial", value };
}

function inspect(repo: string, sessionId: string): Entry[] {
  let host: string;
  try {
    host = liveHost(repo, sessionId);
  } catch (error) {
    return QUERIES.map((query) => unavailable(query, error));
  }
  const entries = QUERIES.map((query) => read(repo, sessionId, query));
  let reason = "host_unverified";
  try {
    if (liveHost(repo, sessionId) === host) return entries;
    reason = "host_changed";
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
  }
  return entries.map((entry) => (entry.value ? { ...entry, status: "stale", reason } : entry));
}

async function control(
  repo: string, sessionId: string, operation: string, payload: JsonObject, readLine: ReadLine,
): Promise<unknown> {
  liveHost(repo, sessionId);
  if (operation === "workflow.gate_answer") payload.expectedSessionId = sessionId;
  if (operation === "turn.prompt" || operation === "turn.steer") {
    payload.clientRef ??= randomBytes(16).toString("hex");
  }
  const hash = createHash("sha256").update(JSON.stringify([sessionId, operation, payload]));
  const proof = `${hash.digest("hex").slice(0, 16)} ${randomBytes(8).toString("hex")}`;
  const challenge = `APPROVE ${sessionId} ${operation} ${proof}`;
  process.stderr.write(`Approval required: ${challenge}\nType the exact challenge: `);
  if ((await readLine()).trim() !== challenge) throw new CallError("not_approved");
  liveHost(repo, sessionId); // A person may have taken minutes.
  if (payload.clientRef) process.stderr.write(`Reference: ${JSON.stringify(payload.clientRef)}\n`);
  try {
    return gjc(repo, ["raw", "control", sessionId, `--op=${operation}`, "--confirm"], payload);
  } catch (error) {
    if (at(error, "envelope", "error", "outcomeCertainty") !== "not-applied") {
      process.stderr.write("It may have been applied. Look it up, and do not repeat it.\n");
    }
    throw error;
  }
}

async function main(readLine: ReadLine): Promise<number> {
  const text = { type: "string" } as const;
  const options = { repo: text, "session-id": text, mode: text, operation: text, input: text };
  const { values } = parseArgs({ options });
  const { repo = "", "session-id": sessionId = "", mode = "inspect", operation = "" } = values;
  const print = (result: unknown) => console.log(JSON.stringify({ sessionId, result }, null, 2));
  if (!statSync(repo, { throwIfNoEntry: false })?.isDirectory() || !/^\w[\w.:-]*$/.test(sessionId)) {
    throw new UsageError("--repo must be a directory, and --session-id an exact id");
  }
  if (mode === "inspect") {
    const entries = inspect(repo, sessionId);
    print(Object.fromEntries(entries.map((entry) => [entry.source, entry])));
    return entries.some((entry) => entry.status !== "unavailable") ? 0 : 1;
  }
  if (mode !== "control" || !CONTROLS.includes(operation)) {
    throw new UsageError(`--mode is inspect, or control with --operation ${CONTROLS.join(" | ")}`);
  }
  const payload = parse(values.input === "-" ? await readLine() : (values.input ?? "{}"), () => {
    throw new UsageError();
  });
  if (!isObject(payload)) throw new UsageError("--input must be a JSON object without secrets");
  print(await control(repo, sessionId, operation, payload, readLine));
  return 0;
}

function report(error: Error): number {
  if (error instanceof CallError && error.envelope) {
    console.log(JSON.stringify(error.envelope));
    return at(error.envelope, "error", "category") === "usage" ? 2 : 1;
  }
  process.stderr.write(`Failed: ${error.message}\n`);
  return error instanceof UsageError || /^ERR_PARSE_ARGS/.test(String(at(error, "code"))) ? 2 : 1;
}

// Opened on demand, so that an inspection never consumes its caller's stdin.
let terminal: ReturnType<typeof createInterface> | undefined;
let lines: AsyncIterator<string> | undefined;
main(async () => {
  terminal ??= createInterface({ input: process.stdin, terminal: false });
  lines ??= terminal[Symbol.asyncIterator]();
  return (await lines.next()).value ?? "";
})
  .catch(report)
  .then((code) => {
    process.exitCode = code;
    if (terminal) process.stdin.destroy();
  });
