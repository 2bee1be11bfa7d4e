package runtimes

var ml = &Runtime{
	Name:     "ml",
	Language: "python",
}
