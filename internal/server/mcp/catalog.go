package mcp

import "ctrbox/internal/api"

// instructions reach the model once, with the handshake. Here and in descriptions, runtimes.Describe fills in the words in braces.
const instructions = `ctrbox runs {all} in isolated Linux sandboxes, in milliseconds.
Use sandbox_execute alone for a self-contained snippet. For work in several steps, create a session with sandbox_session, and pass its name: variables and files then stay.`

// catalog lists the tools.
var catalog = []tool{
	define[api.ExecuteRequest](tool{
		name: "sandbox_execute", title: "Run code",
		description: `Run {any} in an isolated Linux sandbox, and get its output.

Without session, the call is one-shot: it starts clean, and nothing is kept. With session (see sandbox_session), {stateful} keep variables, imports and files like a notebook, and {stateless} keep files. Any session also runs language "bash".

The working directory is /workspace. There is no network, except to the hosts that a session was created with; name the libraries that you need in packages. In {returnsValue} the last expression's value comes back as result, and top-level await works. {addsMain} take a whole program or bare statements; tests without a main are run as tests. matplotlib figures come back as images.

A non-zero exitCode is the program's own. Read notes: they say which limit was hit, and what to do. For long work use a session and a larger timeout; if the reply says running, call again with the session and no code.`,
		destructive: true, openWorld: true,
	}, nil),

	define[api.SessionRequest](tool{
		name: "sandbox_session", title: "Manage sessions",
		description: `Manage sessions. A session is a live interpreter and a workspace on disk, and outlasts restarts of this server.

create needs name and language; then pass the name as session to the other tools. get and list show state and expiry. Each use renews the ttl, and extend adds to it. interrupt stops running code and keeps the variables. reset gives a fresh interpreter and keeps the files. pause freezes the session until resume. destroy deletes it with its files.

create can also take mounts (the user's own folders, read-only unless writable) and network (host names to reach through a proxy). Both choose among what the operator offers, which sandbox_inspect lists. Changes in a writable mount are changes to the user's real files.

checkpoint saves the files and packages under a name: do that before a risky change, and restore returns to them. fork copies them into a new session, named by to. Variables and mounted folders are not part of either.`,
		destructive: true, openWorld: true,
	}, func(reason string) *api.SessionResult { return &api.SessionResult{Message: reason} }),

	define[api.InstallRequest](tool{
		name: "sandbox_install", title: "Install packages",
		description: `Install packages in a session, with its language's own installer: {installers}. Sandboxes cannot reach the registries, so pip, npm and the like do not work from code: use this.

Variables stay, and the packages' commands are on PATH. With manager "apt", any session gets Debian packages; that restarts its interpreter, so install those first. A set that was installed before on this host arrives in milliseconds. If the answer is busy, repeat the call to wait on. For a one-shot, give packages to sandbox_execute.`,
		destructive: true, openWorld: true,
	}, func(reason string) *api.InstallResult {
		return &api.InstallResult{InstalledPackages: []string{}, Errors: []string{reason}}
	}),

	define[api.FileRequest](tool{
		name: "sandbox_file_ops", title: "Work on a session's files",
		description: `Read, write, list or delete files in a session's /workspace, also while its code runs.

read returns a page of text, or of base64 for binary data; pass nextOffset as offset for the next one. A PNG, JPEG, GIF or WebP comes as an image unless you give an encoding. write replaces a file in one step and makes its folders; use encoding base64 for binary data, and append for a large file in parts. Paths cannot leave the workspace.`,
		destructive: true,
	}, func(reason string) *api.FileResult { return &api.FileResult{Error: reason} }),

	define[api.InspectRequest](tool{
		name: "sandbox_inspect", title: "Inspect the sandbox",
		description: `Report on the sandbox. environment gives the security level, the limits, each language's version and libraries, and the folders and hosts that sessions may ask for: look there before you assume one. The other targets give counts.`,
	}, nil),

	define[api.SecurityRequest](tool{
		name: "sandbox_security", title: "Read the audit trail",
		description: `Read the audit trail. events lists what ran and what was done; violations only what was denied: system calls, blocked code, connections, and paths outside the workspace; stats gives totals. Events hold the code's hash and length, never code or content.`,
	}, nil),
}
