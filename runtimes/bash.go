package runtimes

var bash = &Runtime{
	Name:     "bash",
	Language: "bash",
}
