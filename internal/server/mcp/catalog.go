package mcp

import (
	"embed"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/runtimes"
)

// descriptions holds the text that models read: a file for each tool, and the instructions that come with the handshake.
//
//go:embed descriptions
var descriptions embed.FS

// describe returns one of those files with each paragraph on one line. runtimes.Describe fills in the words in braces.
func describe(name string) string {
	text, _ := descriptions.ReadFile("descriptions/" + name + ".md")
	return runtimes.Describe(strings.NewReplacer("\n\n", "\n\n", "\n", " ").Replace(strings.TrimSpace(string(text))))
}

// catalog lists the tools. A tool's parameters and result fields are those of its request and result in package api.
// It is made anew, since the schemas name the operator's languages.
func catalog() []tool {
	return []tool{
		define[api.ExecuteRequest](tool{name: "sandbox_execute", title: "Run code", destructive: true, openWorld: true}, nil),
		define[api.SessionRequest](tool{name: "sandbox_session", title: "Manage sessions", destructive: true, openWorld: true},
			func(reason string) *api.SessionResult { return &api.SessionResult{Message: reason} }),
		define[api.InstallRequest](tool{name: "sandbox_install", title: "Install packages", destructive: true, openWorld: true},
			func(reason string) *api.InstallResult {
				return &api.InstallResult{InstalledPackages: []string{}, Errors: []string{reason}}
			}),
		define[api.FileRequest](tool{name: "sandbox_file_ops", title: "Work on a session's files", destructive: true},
			func(reason string) *api.FileResult { return &api.FileResult{Error: reason} }),
		define[api.ProcessRequest](tool{name: "sandbox_process", title: "Run processes and expose ports", destructive: true, openWorld: true}, nil),
		define[api.InspectRequest](tool{name: "sandbox_inspect", title: "Inspect the sandbox"}, nil),
		define[api.SecurityRequest](tool{name: "sandbox_security", title: "Read the audit trail"}, nil),
	}
}
