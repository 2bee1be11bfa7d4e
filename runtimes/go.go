package runtimes

var golang = &Runtime{
	Name:     "go",
	Language: "go",
	Recipe:   goRecipe,
}
