#!/usr/bin/env bash
# Installs the working tree in each way that docs/install.md gives, and uses the result.
#
#	.ci/install.sh [OS/ARCH...]
#
# Release archives are built for this machine, and for the targets given.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
tag=v0.999.0
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

fail() {
	echo "install: $*" >&2
	exit 1
}

# says VERSION COMMAND... checks the version that a program gives.
says() {
	local got
	got=$("${@:2}" version --json | jq -r .version)
	[[ $got == "$1" ]] || fail "${*:2} says that it is $got, and it is $1"
	echo "$got"
}

# works DIR checks that both programs in DIR know their names and version, and run the demo.
works() {
	for name in jctl journalctl; do
		[[ $("$1/$name" version) == "$name $tag "* ]] || fail "$1/$name is not $name $tag: $("$1/$name" version)"
		TMPDIR=$work "$1/$name" demo --json | jq -e '.ok and .completed > 0' >/dev/null || fail "$1/$name demo failed"
		echo "$name $tag runs the demo"
	done
}

# A new repository stands in for the public one, so the checkout needs no history or tags.
mkdir "$work/repo"
git ls-files -z --cached --others --exclude-standard | tar --create --null --files-from - --ignore-failed-read | tar -x -C "$work/repo"
go mod download
downloads=$(go env GOMODCACHE)/cache/download

# shellcheck disable=SC2046 # These are names of variables, such as GIT_DIR in a hook.
unset $(git rev-parse --local-env-vars)
export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=file
git config --file "$GIT_CONFIG_GLOBAL" user.name check
git config --file "$GIT_CONFIG_GLOBAL" user.email check@example.com
git config --file "$GIT_CONFIG_GLOBAL" "url.file://$work/repo.insteadOf" "https://$module"

# The made-up versions stay in a module cache of their own. The dependencies come from
# the real one, where go.sum has vouched for them. With the flags of a release, every
# build here shares their compiled packages.
GOCACHE=$(go env GOCACHE) PATH=$(go env GOROOT)/bin:$PATH
export GOCACHE GOENV=off GOWORK=off GOMODCACHE=$work/modules GOPROXY=file://$downloads GONOPROXY=$module GOSUMDB=off
export GOBIN=$work/bin GOFLAGS='-trimpath -ldflags=-s' CGO_ENABLED=0

cd "$work/repo"
git init --quiet
git add --all --force
git commit --quiet --message release
git tag "$tag"

echo "-- release archives"
scripts/release.sh "$host" "$@"
(cd dist && sha256sum --check --strict SHA256SUMS)
[[ $(wc -l <dist/SHA256SUMS) == $(printf '%s\n' "$host" "$@" | sort -u | wc -l) ]] || fail "SHA256SUMS does not list one archive for each target"
for target in "$host" "$@"; do
	name=taskjournal_${tag}_${target/\//_} suffix=
	if [[ $target == windows/* ]]; then
		suffix=.exe
		unzip -q -o "dist/$name.zip" -d "$work"
	else
		tar -xzf "dist/$name.tar.gz" -C "$work"
	fi
	for file in LICENSE README.md completions/{jctl.bash,_jctl,jctl.fish,jctl.ps1} man/man1/jctl{,-task-create}.1; do
		[[ -s $work/$name/$file ]] || fail "$name lacks $file"
	done
	[[ -z $(find "$work/$name"/{man,completions} -name '*journalctl*') ]] || fail "$name would hide systemd's man page or completions"
	for program in jctl journalctl; do
		built=$(go version -m "$work/$name/$program$suffix")
		for fact in "$tag" CGO_ENABLED=0 -trimpath=true "GOOS=${target%/*}" "GOARCH=${target#*/}"; do
			[[ $built == *"$fact"* ]] || fail "$name/$program$suffix is not built with $fact"
		done
	done
done
cd "$work"
unpacked=$work/taskjournal_${tag}_${host/\//_}
works "$unpacked"
warnings=$(groff -k -man -Tutf8 -ww -z "$unpacked"/man/man1/* 2>&1)
[[ -z $warnings ]] || fail "the man pages are malformed: $warnings"

echo "-- go install, from the repository's URL"
go install "$module/cmd/...@$tag"
works "$GOBIN"

echo "-- a module that imports engine"
mkdir "$work/outside"
cd "$work/outside"
cp "$work/repo/.ci/testdata/outside.go" main.go
go mod init example.com/outside 2>/dev/null
go get "$module/engine@$tag"
got=$(go run . "$work/journal")
[[ $got == "t1 is working" ]] || fail "the outside module printed: $got"
echo "$got"
go list -deps . >"$work/packages"
if grep -E '^net/http|^golang.org/x/net/|pgx|postgres|modelcontextprotocol|/mcp|a2a-go|a2astore' "$work/packages" go.mod; then
	fail "engine brings in the above, which are for PostgreSQL, HTTP, MCP or A2A"
fi

echo "-- versions of other builds"
cd "$work/repo"
says devel go run ./cmd/jctl
GIT_COMMITTER_DATE=2026-01-02T03:04:05Z git commit --quiet --allow-empty --message later
commit=$(git rev-parse HEAD)
echo >>README.md
go install ./cmd/jctl
says "v0.999.1-0.20260102030405-${commit:0:12}+dirty" "$GOBIN/jctl"
cd "$work/outside"
go mod edit -replace "$module=$work/repo"
says devel go run -mod=mod "$module/cmd/jctl"
