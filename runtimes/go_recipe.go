package runtimes

import _ "embed" // for the source of gocache

//go:embed gocache/main.go
var goCacheSource string

// goRecipe leaves in /usr/local/lib/ctrbox/go what drivers/go.sh builds against: a build cache
// with the whole standard library, an importcfg that points into it, and a link to the tools.
var goRecipe = onSharedSteps(
	Step{
		Title:     "Go",
		Backports: []string{"golang-go"},
	},
	Step{
		Title: "Go's standard library",
		// "go test" vets every package that a test depends on, so one test imports them all.
		Script: `kit=/usr/local/lib/ctrbox/go
HOME=$(mktemp -d)
export HOME GOCACHE=$kit/cache GOTOOLCHAIN=local GOFLAGS=
mkdir -p $kit "$HOME/warm"
cd "$HOME/warm"
go telemetry off
ln -s "$(go env GOTOOLDIR)" $kit/tool
go list -export -f '{{if .Export}}packagefile {{.ImportPath}}={{.Export}}{{end}}' std >$kit/importcfg
go mod init warm
{
	echo 'package warm'
	go list -f '{{if .GoFiles}}import _ "{{.ImportPath}}"{{end}}' std | grep -v -e internal -e vendor/
} >warm_test.go
go test .
cd /
rm -rf "$HOME"
chmod -R a+rX $kit`,
	},
	Step{
		Title: "Go's layered build cache",
		Script: `kit=/usr/local/lib/ctrbox/go
work=$(mktemp -d)
cat >"$work/main.go" <<'END_OF_SOURCE'
` + goCacheSource + `END_OF_SOURCE
HOME= $kit/tool/compile -p main -complete -trimpath "$work" -importcfg $kit/importcfg -o "$work/main.a" "$work/main.go"
HOME= $kit/tool/link -s -w -importcfg $kit/importcfg -o $kit/gocache "$work/main.a"
echo "GOCACHEPROG=$kit/gocache $kit/cache /ctrbox/packages/go/cache" >>"$(HOME= go env GOROOT)/go.env"
rm -rf "$work"`,
	},
)
