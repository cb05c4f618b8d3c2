#!/usr/bin/env bash
# Writes an archive for each of $PLATFORMS, a .deb for each Linux one, and SHA256SUMS into $DIST.
# Needs Linux, Go, git and dpkg-deb. The same commit and toolchain give the same bytes.
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

version=$(deploy/version.sh)
if [[ ! $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
  echo "VERSION must look like 1.2.3 or 1.2.3-rc.1, not $version" >&2
  exit 1
fi
dist=${DIST:-dist}
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$dist"
files=()

archive() {
  local name=$1
  install -m 644 -t "$stage/$name" docs/install.md CHANGELOG.md
  tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - "$name" |
    gzip -n >"$dist/$name.tar.gz"
  files+=("$name.tar.gz")
}

deb() {
  local binary=$1 arch=$2 root=$stage/deb-$2
  install -D "$binary" "$root/usr/bin/warren"
  install -D -m 644 deploy/systemd/warren.service "$root/lib/systemd/system/warren.service"
  install -D -m 644 deploy/systemd/warren.sysusers "$root/usr/lib/sysusers.d/warren.conf"
  install -D -m 644 deploy/systemd/warren.env "$root/etc/warren/warren.env"
  install -D -m 644 -t "$root/usr/share/doc/warren" docs/install.md CHANGELOG.md
  install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
  echo /etc/warren/warren.env >"$root/DEBIAN/conffiles"
  # To dpkg, only a tilde sorts a candidate before its release.
  sed -e "s/@VERSION@/${version/-/\~}/" -e "s/@ARCH@/$arch/" deploy/debian/control >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/warren_${version}_$arch.deb" >/dev/null
  files+=("warren_${version}_$arch.deb")
}

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  os=${platform%/*} arch=${platform#*/}
  name=warren_${version}_${os}_$arch
  GOOS=$os GOARCH=$arch deploy/build.sh "$stage/$name/warren"
  archive "$name"
  if [[ $os == linux ]]; then deb "$stage/$name/warren" "$arch"; fi
done
cd "$dist"
sha256sum "${files[@]}" | tee SHA256SUMS
