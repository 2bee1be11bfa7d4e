package api

// InstallRequest is the input of sandbox_install.
type InstallRequest struct {
	Session  string   `json:"session" help:"A session's name or id."`
	Packages []string `json:"packages,omitempty" help:"Such as requests>=2, @types/node@20, github.com/google/uuid@v1.6.0, serde[derive]@1, sqlite3."`
	Project  string   `json:"project,omitempty" help:"A folder in the workspace. Installs what its manifests and lock files say."`
	Manager  string   `json:"manager,omitempty" help:"pip, npm, go, cargo or apt, in any session. Default: project's, else the language's own (bash: apt)."`
}

// InstallResult is the output of sandbox_install.
type InstallResult struct {
	Success           bool              `json:"success"`
	Cached            bool              `json:"cached" help:"Nothing had to be built."`
	Duration          float64           `json:"duration" help:"Milliseconds for the whole call."`
	InstalledPackages []string          `json:"installedPackages" help:"The packages and the project, as the request named them."`
	Errors            []string          `json:"errors,omitempty" help:"Why it was refused or failed."`
	Resolved          map[string]string `json:"resolved,omitempty" help:"This manager's package versions, with dependencies. For a project, the direct ones."`
	StateLost         bool              `json:"stateLost,omitempty" help:"The session's interpreter had to restart; its files remain."`
	Notes             []string          `json:"notes,omitempty" help:"What was left out, and the like."`
}
