#!/bin/sh
# Runs the linters, installing their pinned versions under .tools first.
# Usage: lint.sh [go | shell | python | javascript | actions]...
set -eu
cd "$(dirname "$0")/.."
tools=$PWD/.tools
golangci_version=v2.12.2
actionlint_version=v1.7.12
status=0

check() {
	echo "== ${1##*/}"
	"$@" || status=1
}

# sources PATTERN...: the project's files that match, one a line. No name has a space.
sources() {
	for pattern; do
		find . \( -name .git -o -name .tools -o -name node_modules -o -path ./bin -o -path ./libexec -o -path ./dist \) -prune \
			-o -type f -path "$pattern" -print
	done | sort
}

lint_go() {
	folder=$tools/golangci-lint-$golangci_version
	# With -trimpath, a shared cache gives findings in another checkout's files, which may be gone.
	export GOLANGCI_LINT_CACHE="$folder/cache"
	[ -x "$folder/golangci-lint" ] ||
		GOBIN=$folder CGO_ENABLED=0 go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$golangci_version"
	check "$folder/golangci-lint" run ./...
	# These two packages have files that Linux never compiles.
	GOOS=darwin GOARCH=arm64 CGO_ENABLED=0 check "$folder/golangci-lint" run --tests=false --disable unused ./internal/cli ./internal/audit
}

lint_actions() {
	folder=$tools/actionlint-$actionlint_version
	[ -x "$folder/actionlint" ] ||
		GOBIN=$folder CGO_ENABLED=0 go install "github.com/rhysd/actionlint/cmd/actionlint@$actionlint_version"
	check "$folder/actionlint" .github/workflows/*.yml
}

lint_shell() {
	# shellcheck disable=SC2046 # The list is split into words.
	check shellcheck --external-sources --source-path=SCRIPTDIR $(sources '*.sh' '*.bash' './.ci/run' './runtimes/drivers/registries/*')
}

lint_python() {
	folder=$tools/python
	if ! cmp -s hack/lint/requirements.txt "$folder/installed"; then
		python3 -m venv --clear "$folder"
		"$folder/bin/pip" install --quiet --requirement hack/lint/requirements.txt
		cp hack/lint/requirements.txt "$folder/installed"
	fi
	# shellcheck disable=SC2046 # The list is split into words.
	check "$folder/bin/ruff" check $(sources '*.py')
	# Each folder is a program of its own.
	for program in $(sources './runtimes/drivers/*.py' | cut -d/ -f2-4 | uniq); do
		check "$folder/bin/mypy" --strict --config-file hack/lint/mypy.ini "$program"
	done
}

lint_javascript() {
	hack/conda.sh node
	PATH=$tools/conda/bin:$PATH
	folder=$tools/node
	if ! cmp -s hack/lint/package.json "$folder/installed"; then
		mkdir -p "$folder"
		cp hack/lint/package.json "$folder"
		npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel=error
		cp hack/lint/package.json "$folder/installed"
	fi
	# The configuration imports packages, so it must lie beside them.
	cp hack/lint/eslint.config.mjs "$folder"
	# shellcheck disable=SC2046 # The list is split into words.
	check "$folder/node_modules/.bin/eslint" --config "$folder/eslint.config.mjs" $(sources '*.js' '*.cjs' '*.mjs')
	check "$folder/node_modules/.bin/tsc" --project hack/lint/tsconfig.json
}

[ $# -gt 0 ] || set -- shell python javascript actions go
for language; do
	case $language in
	go) lint_go ;;
	shell) lint_shell ;;
	python) lint_python ;;
	javascript) lint_javascript ;;
	actions) lint_actions ;;
	*)
		echo "usage: $0 [go | shell | python | javascript | actions]..." >&2
		exit 2
		;;
	esac
done
exit "$status"
