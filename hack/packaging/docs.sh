#!/bin/sh
# Copies the README and the manual into one folder. Run it from the checkout. Usage: docs.sh FOLDER
# Links between the pages lose their folder. The source is not installed, so a link into it becomes a path.
set -eu
mkdir -p "$1"
install -m 644 LICENSE README.md docs/* "$1"
for page in README.md docs/*.md; do
	sed -E -e 's,\]\((\.\./)?(docs/|(README\.md|LICENSE)),](\3,g' \
		-e 's,\[([^]]*)\]\((\.\./)?([[:alnum:]_.-]+/[^)]*)\),\1 (\3 in the source),g' "$page" >"$1/${page#docs/}"
done
