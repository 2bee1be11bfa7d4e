package runtimes

var shellTools = []string{
	"jq", "curl", "git", "gawk", "bc", "file", "patch", "tree", "xxd", "bsdextrautils",
	"zip", "unzip", "xz-utils", "bzip2",
}

var bash = &Runtime{
	Name:       "bash",
	Language:   "bash",
	Aliases:    []string{"sh", "shell"},
	Extensions: []string{".sh", ".bash"},
	Recipe:     Recipe{Steps: []Step{compilerStep, interpreterStep, {Title: "Shell tools", Apt: shellTools}}},
	Version:    []string{"bash", "--version"},
	Example:    "words=(warm and ready)\necho \"Bash: ${words[*]}\"\necho '{\"sum\": [1, 2, 3]}' | jq '.sum | add'\n",
}
