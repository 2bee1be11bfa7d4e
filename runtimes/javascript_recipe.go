package runtimes

import (
	_ "embed" // for the conda client
	"strings"
)

//go:embed recipes/conda.py
var condaClient string

// NodeMajor is the release of Node.js that the recipe takes from conda-forge. An image with another has fallen back to Debian's.
const NodeMajor = "24"

// nodeStep puts conda-forge's Node.js in /opt/node. Its bin folder also has openssl and the like, so it stays out of PATH.
// node-gyp expects the headers of libuv and OpenSSL among Node's own. conda-meta would name the host's mirror.
var nodeStep = Step{
	Title: "Node.js",
	Wheel: "py-rattler==0.30.0",
	Script: `cat >/ctrbox/call/conda.py <<'END_OF_SOURCE'
` + condaClient + `END_OF_SOURCE
if HOME=/ctrbox/call PYTHONPATH=/ctrbox/call/wheel python3 -B /ctrbox/call/conda.py nodejs=` + NodeMajor + ` /opt/node; then
	cd /opt/node
	rm -rf conda-meta share/doc share/man
	chmod -R a+rX,go-w .
	ln -s ../uv.h ../uv ../openssl include/node
	ln -s /opt/node/include/node /usr/local/include
	ln -s /opt/node/bin/node /opt/node/bin/npm /usr/local/bin
else
	rm -rf /opt/node
	mkdir -p /ctrbox/call/apt/lists/partial /ctrbox/call/apt/cache/archives/partial
	apt-get update
	apt-get install nodejs libnode-dev
fi`,
}

// npmStep gives either Node.js the same npm. Debian's own would bring hundreds of packages.
var npmStep = Step{
	Title: "npm",
	Npm:   map[string]string{"amd64": npmRelease, "arm64": npmRelease},
	Script: `mkdir -p /usr/local/lib/node_modules
cp -R /ctrbox/call/npm /usr/local/lib/node_modules/npm
cd /usr/local/lib/node_modules/npm
chmod -R a+rX .
chmod 755 bin/*-cli.js node_modules/node-gyp/bin/node-gyp.js node_modules/@npmcli/run-script/lib/node-gyp-bin/node-gyp
ln -sf "$PWD/bin/npm-cli.js" /usr/local/bin/npm
ln -s "$PWD/bin/npx-cli.js" /usr/local/bin/npx
ln -s "$PWD/node_modules/node-gyp/bin/node-gyp.js" /usr/local/bin/node-gyp`,
}

const npmRelease = "npm@11.19.1"

const nodeSnapshot = "/opt/node/lib/ctrbox.blob"

// nodeSnapshotStep saves a Node.js that has started, which halves the next one's start. The options must be the driver's.
// It leaves out Debian's Node.js, since apt could replace that with one which refuses the snapshot.
var nodeSnapshotStep = Step{
	Title: "Node.js's snapshot",
	Script: `[ -d /opt/node ] || exit 0
cd /ctrbox/call
printf 'require("%s");' assert assert/strict events fs net path stream url util >modules.js
node ` + strings.Join(nodeOptions, " ") + ` --snapshot-blob=` + nodeSnapshot + ` --build-snapshot modules.js
chmod 644 ` + nodeSnapshot,
}
