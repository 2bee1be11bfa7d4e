package runtimes

var python = &Runtime{
	Name:     "python",
	Language: "python",
}
