package registries

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"ctrbox/internal/build/mirrors"
	"ctrbox/runtimes"
)

// ecosystem is one kind of registry.
type ecosystem struct {
	installer *runtimes.Installer
	// paths match all that may be read below an index's URL. The first group, if there is one, is the package's name.
	// No pattern admits a segment of dots, so a path cannot climb out of its package.
	paths []*regexp.Regexp
}

const (
	pythonName = `[A-Za-z0-9](?:[\w.-]{0,200}[A-Za-z0-9])?`
	npmWord    = `[\w-][\w.-]{0,213}`
	npmName    = `(?:@` + npmWord + `/)?` + npmWord
	crateName  = `[\w-]{1,64}`
	version    = `\d+\.\d+\.\d+[\w.+-]{0,100}`
	// module.UnescapePath checks a module's path further.
	goModule  = `[\w.~!/-]{1,300}`
	goVersion = `[\w!][\w.+~!-]{0,200}`
	// These are the paths of a checksum database, which a module proxy may serve too.
	goSums      = `(?:supported|latest|tile/\d+/(?:\d+|data)(?:/x\d{3})*/\d{3}(?:\.p/\d+)?|lookup/(` + goModule + `)@` + goVersion + `)`
	goSumsProxy = `sumdb/\w[\w.:-]*/` + goSums
)

var (
	python = newEcosystem("python", `(`+pythonName+`)/`)
	npm    = newEcosystem("javascript", `(`+npmName+`)(?:/latest|/`+version+`|/-/`+npmName+`\.tgz)?`)
	golang = newEcosystem("go", goSumsProxy, `(`+goModule+`)/(?:@latest|@v/list|@v/`+goVersion+`\.(?:info|mod|zip))`)
	sums   = newEcosystem("go", goSums)
	cargo  = newEcosystem("rust", `config\.json`, `(?:1|2|3/[\w-]|[\w-]{2}/[\w-]{2})/(`+crateName+`)`)

	// goLookup matches what Go asks about each prefix of an import path, to learn which of them is the module.
	goLookup = regexp.MustCompile(`/(?:@latest|@v/list|@v/.*\.info)$`)
)

func newEcosystem(language string, paths ...string) *ecosystem {
	e := &ecosystem{installer: runtimes.Find(language).Installer}
	for _, path := range paths {
		e.paths = append(e.paths, regexp.MustCompile("^"+path+"$"))
	}
	return e
}

// index is a registry's URL. Clients ask at one URL, and the answers come from another. Mostly the two are the same.
type index struct {
	*ecosystem
	at, from *url.URL
}

// parseIndex returns an HTTP URL whose path ends in a slash, or nil.
func parseIndex(address string) *url.URL {
	parsed, err := url.Parse(strings.TrimPrefix(address, "sparse+"))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil
	}
	return &url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: strings.TrimSuffix(parsed.Path, "/") + "/"}
}

func indexesOf(settings mirrors.Settings, defaults Defaults) (indexes []index) {
	add := func(e *ecosystem, addresses ...string) {
		for _, address := range addresses {
			if at := parseIndex(address); at != nil {
				indexes = append(indexes, index{e, at, at})
			}
		}
	}
	add(python, slices.Concat([]string{settings.PyPI}, settings.PyPIExtra)...)
	add(npm, settings.Npm)
	for _, address := range settings.NpmScopes {
		add(npm, address)
	}
	add(golang, strings.FieldsFunc(settings.GoProxy, isGoSeparator)...)
	add(sums, strings.Fields(settings.GoSumDB)...)
	add(cargo, settings.Cargo)
	// No variable can give Cargo a mirror, so the mirror answers for its default index.
	if at, from := parseIndex(defaults.Cargo), parseIndex(settings.Cargo); at != nil && from != nil {
		indexes = append(indexes, index{cargo, at, from})
	}
	return indexes
}

func isGoSeparator(r rune) bool { return r == ',' || r == '|' }

// match reads a URL that lies below the index.
func (i index) match(address *url.URL) (wanted, bool) {
	rest, below := strings.CutPrefix(address.Path, i.at.Path)
	if !below || hostOf(address) != hostOf(i.at) {
		return wanted{}, false
	}
	for _, pattern := range i.paths {
		groups := pattern.FindStringSubmatch(rest)
		if groups == nil {
			continue
		}
		want := wanted{ecosystem: i.ecosystem, name: strings.Join(groups[1:], ""), from: join(i.from, rest)}
		if want.name != "" && want.installer == golang.installer {
			name, err := module.UnescapePath(want.name)
			want.name, want.lookup = name, goLookup.MatchString(rest)
			return want, err == nil
		}
		return want, true
	}
	return wanted{}, false
}

func join(index *url.URL, rest string) *url.URL {
	joined := &url.URL{Scheme: index.Scheme, Host: index.Host, Path: index.Path + rest}
	// npm's registries expect the slash in a scoped package's name to be escaped.
	if strings.HasPrefix(rest, "@") && strings.Count(rest, "/") == 1 {
		joined.RawPath = index.EscapedPath() + strings.Replace(rest, "/", "%2f", 1)
	}
	return joined
}

// npmIndex returns the registry of a package's scope, or else the main one. It is nil if there is neither.
func (r *Reader) npmIndex(name string) *url.URL {
	scope, _, _ := strings.Cut(name, "/")
	if own := parseIndex(r.settings.NpmScopes[scope]); own != nil {
		return own
	}
	return parseIndex(r.settings.Npm)
}

// inScope sends a request to the registry of its package's scope, whichever one was asked. The tools then need no file
// that lists the scopes, and a private name never goes to the public registry.
func (r *Reader) inScope(want wanted, asked index) *url.URL {
	if own := r.npmIndex(want.name); own != nil {
		return join(own, strings.TrimPrefix(want.from.Path, asked.from.Path))
	}
	return want.from
}
