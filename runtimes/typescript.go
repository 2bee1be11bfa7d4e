package runtimes

var typescript = &Runtime{
	Name:     "typescript",
	Language: "typescript",
}
