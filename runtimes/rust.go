package runtimes

var rust = &Runtime{
	Name:     "rust",
	Language: "rust",
	Recipe:   rustRecipe,
}
