#!/usr/bin/env bash
# Builds the release archives of the current commit, and their checksums, in dist/.
#
#	scripts/release.sh [OS/ARCH...]
#
# It needs Go, git, GNU tar, gzip and sha256sum, and zip for Windows. The same
# commit, tags and tools give the same bytes.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
	echo "release: $*" >&2
	exit 1
}

targets=("$@")
(($#)) || targets=({linux,darwin,windows}/{amd64,arm64})
for target in "${targets[@]}"; do
	[[ $target =~ ^(linux|darwin|windows)/(amd64|arm64)$ ]] ||
		fail "'$target' is no target: give linux, darwin or windows with amd64 or arm64, as in linux/amd64"
done
tar=$(command -v gtar || echo tar)
[[ $("$tar" --version) == *GNU* ]] || fail "GNU tar is missing"
programs=(go git gzip sha256sum)
[[ ${targets[*]} != *windows/* ]] || programs+=(zip)
for program in "${programs[@]}"; do
	command -v "$program" >/dev/null || fail "$program is missing"
done
commit=$(git rev-parse HEAD)
git diff --quiet HEAD || fail "the checkout has changes, which a release would leave out; commit them first"

dist=$PWD/dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Nothing of the builder's settings may reach the archives.
umask 022
unset GOOS GOARCH GOEXPERIMENT GZIP TAR_OPTIONS ZIP ZIPOPT
export LC_ALL=C TZ=UTC CGO_ENABLED=0 GOWORK=off GOAMD64=v1 GOARM64=v8.0 GOFLAGS='-trimpath -buildvcs=true'
SOURCE_DATE_EPOCH=$(git log -1 --no-show-signature --format=%ct)
export SOURCE_DATE_EPOCH

# A clone holds no untracked file. Go reads the version from it, as it cannot from a linked worktree.
git clone --quiet --no-checkout --config core.autocrlf=false . "$work/source"
cd "$work/source"
git checkout --quiet --detach "$commit"

go build -o "$work/manual" ./internal/tools/manual
version=$(go version -m "$work/manual" | awk '$1 == "mod" { print $3 }')
[[ $version == v* ]] || fail "Go gives this commit no version"
"$work/manual" "$work/common"
cp -R LICENSE README.md docs "$work/common"
cp internal/base/schema/meta/COPYING "$work/common/LICENSE.json-schema" # The program embeds the published metaschemas.

mkdir "$work/dist"
for target in "${targets[@]}"; do
	os=${target%/*} arch=${target#*/}
	name=taskjournal_${version}_${os}_$arch
	echo "$name" >&2
	cp -R "$work/common" "$work/$name"
	GOOS=$os GOARCH=$arch go build -ldflags='-s -w' -o "$work/$name/" ./cmd/jctl
	(
		cd "$work"
		# The program goes by the name that it is called by. In a tar archive a link costs nothing.
		if [[ $os == windows ]]; then
			cp "$name/jctl.exe" "$name/journalctl.exe"
		else
			ln "$name/jctl" "$name/journalctl"
		fi
		stamp=$(git -C source log -1 --no-show-signature --format=%cd --date=format-local:%Y%m%d%H%M.%S)
		find "$name" -exec touch -t "$stamp" {} +
		if [[ $os == windows ]]; then
			find "$name" -type f | sort | zip -q -X -@ "dist/$name.zip"
		else
			"$tar" --create --format=ustar --sort=name --owner=0 --group=0 --numeric-owner "$name" | gzip -n >"dist/$name.tar.gz"
		fi
		rm -r "$name"
	)
done

cd "$work/dist"
sha256sum taskjournal_* >SHA256SUMS
mkdir -p "$dist"
rm -f "$dist"/taskjournal_*
mv ./* "$dist"
echo "the archives and SHA256SUMS are in $dist" >&2
