// What the JavaScript and TypeScript drivers share. Only tsc reads this file.

/** One call, as runtimes/javascript.go encodes it. */
interface CallRequest {
  session: boolean;
  layer: string;
  args: string[] | null;
  env: string[] | null;
  /** The variables that have changed with the session's limits. */
  limitEnv?: string[];
  source: string;
  /** The rewritten source. Without it, the source runs as it is. */
  script?: Script;
  /** The settings of tsconfig.json that Bun started with. Only bun-tsconfig.js sets this. */
  settings?: string;
}

/** See runtimes/internal/ecma. */
interface Script {
  prefix: string;
  body: string;
  shifts?: Shift[];
  implicit?: string[];
  cell?: { names?: string[]; imports: string; strict?: boolean; needsModule?: boolean };
}

type Shift = [line: number, column: number, width: number];

type Import = [load: () => Promise<any>, bindings: [local: string, exported: string | null][], specifier: string];

/** One call of a session, compiled. */
interface Cell {
  imports: Import[];
  run(hook: object): Promise<unknown>;
}

/** What a session needs from Node.js or from Bun, which these files call the engine. */
interface Engine {
  send(event: string): void;
  nextRequest(): Promise<CallRequest>;
  /** The name of a call's file ends with this. */
  extension: string;
  /** Whether importing a name that a module lacks is an error. In TypeScript it may be a type. */
  checksImports: boolean;
  /** Compiles rewritten source. The prologue goes before it, and must not shift its line numbers. */
  compile(file: string, request: CallRequest, prologue: string): Promise<Cell>;
  /** Says what is wrong with source as the caller wrote it, or nothing. */
  syntaxError(file: string, source: string): string | undefined;
  /** Whether an error from runAsModule may mean that the file itself did not parse. */
  mayNotParse(file: string, error: unknown): boolean;
  /** Runs text as an ES module. */
  runAsModule(file: string, source: string): Promise<unknown>;
  /** Runs work so that SIGINT can end it, and returns false if that did. */
  guard(work: () => void): boolean;
  isGuarded(): boolean;
  /** Readies the process for a call, and returns what the call's hook needs besides. */
  begin(file: string, request: CallRequest, newLayer: boolean): object;
  inspect(value: unknown): string;
  peek(promise: Promise<unknown>): { pending: boolean; value?: unknown };
  describeError(error: unknown): string;
  /** Whether the engine knows of file or socket requests under way. */
  hasRequests(): boolean;
  /** Whether a call waits while a thread of this name is busy. */
  isPoolThread(name: string): boolean;
  /** Whether a test of node:test has yet to finish. */
  isTesting(): boolean;
  /** Ends the call's run of node:test, if it has one. The promise settles once the report is written. */
  endTests(): Promise<unknown> | undefined;
  loadedFiles(): string[];
  forget(file: string): void;
  /** Forgets the modules that a source imports and that threw, where loadedFiles leaves those out. */
  forgetThrown?(source: string): void;
}

type OneShotEngine = Pick<Engine, "send" | "inspect" | "peek" | "describeError" | "syntaxError" | "mayNotParse" | "runAsModule"> & {
  /** Blocks for so many milliseconds. */
  sleep(time: number): void;
};

declare const Bun: any;
