/** What the server has chosen: nodeSelection in javascript_project.go. */
interface Selection {
  manager: "npm" | "pnpm" | "yarn" | "bun";
  version: string;
  lock: string;
  members: string[];
  linked?: string[];
  notes?: string[];
}

/** What the resolve phase has decided. It is kept in the layer, for the session. */
interface Plan extends Selection {
  /** The manager, with Yarn 2 and later as "berry". */
  kind: "npm" | "pnpm" | "yarn" | "berry" | "bun";
  /** The digest of the project's own lock file, or "". */
  lockDigest: string;
  /** Whether the project leaves it to pnpm's version which dependencies may run scripts. */
  buildsAll?: boolean;
  /** Where the manager has copied a folder of the project, and which. */
  copies?: [copy: string, folder: string][];
}

/** A package in a lock file. */
interface Locked {
  name: string;
  version: string;
  /** A URL or a git repository, unless it comes from a registry. */
  source?: string;
}

/** How the builder drives one package manager. */
interface Manager {
  /** The lock file that it writes. */
  lock: string;
  /** Returns the package that supplies it, and the versions that read a lock file. */
  release(lock: string): [name: string, range: string];
  read(lock: string): Locked[];
  /** Makes a lock file fit for the builder, which has neither the project's hooks nor its registries. */
  adapt?(lock: string): string;
  /** Writes its settings, and returns its variables. */
  configure?(registry: string, plan: Plan): Record<string, string>;
  /** Its arguments to write a lock file, to install with no scripts, and to install again offline with them. */
  resolve: string[];
  fetch: string[];
  build: string[];
  /** Matches its message about a lock file that is out of date. Without it, the manager updates the file. */
  stale?: RegExp;
}
