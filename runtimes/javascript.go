package runtimes

// nodeSteps give Node.js, npm, and what node-gyp needs to build an addon with no network.
// Debian's own npm would bring hundreds of packages.
var nodeSteps = []Step{
	compilerStep,
	{
		Title: "Node.js and npm",
		Apt:   []string{"nodejs", "libnode-dev", "python3", "ca-certificates"},
		Npm:   map[string]string{"amd64": npmRelease, "arm64": npmRelease},
		Script: `mkdir -p /usr/local/lib/node_modules
cp -R /ctrbox/call/npm /usr/local/lib/node_modules/npm
cd /usr/local/lib/node_modules/npm
chmod -R a+rX .
chmod 755 bin/*-cli.js node_modules/node-gyp/bin/node-gyp.js node_modules/@npmcli/run-script/lib/node-gyp-bin/node-gyp
ln -s "$PWD/bin/npm-cli.js" /usr/local/bin/npm
ln -s "$PWD/bin/npx-cli.js" /usr/local/bin/npx
ln -s "$PWD/node_modules/node-gyp/bin/node-gyp.js" /usr/local/bin/node-gyp`,
	},
}

const npmRelease = "npm@11.19.1"

var javascript = &Runtime{
	Name:       "javascript",
	Language:   "javascript",
	Aliases:    []string{"js", "node", "nodejs"},
	Extensions: []string{".js", ".mjs", ".cjs"},

	Recipe:  Recipe{Steps: nodeSteps},
	Version: []string{"node", "--version"},
}
