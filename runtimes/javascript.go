package runtimes

var javascript = &Runtime{
	Name:     "javascript",
	Language: "javascript",
}
