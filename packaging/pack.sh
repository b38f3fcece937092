#!/usr/bin/env bash
# Packs the binaries that `make dist` left in DIR/build/OS/ARCH.
# Usage: pack.sh DIR VERSION OS/ARCH...
set -euo pipefail
umask 022

dist=$(cd "$1" && pwd) version=$2
shift 2
cd "$(dirname "$0")"
made=()

# The archive's files belong to root, and not to whoever has the builder's ID.
as_root=(--owner=0 --group=0)
[[ $(tar --version) == *bsdtar* ]] && as_root=(--uid 0 --gid 0 --no-xattrs)

archive() {
  local os=$1 arch=$2 name="penstock_${version}_$1_$2"
  rm -rf "$dist/build/$name"
  mkdir -p "$dist/build/$name"
  cp "$dist/build/$os/$arch/penstock" worker.properties "$dist/build/$name"
  cp -R ../docs "$dist/build/$name"
  tar -czf "$dist/$name.tar.gz" "${as_root[@]}" --numeric-owner -C "$dist/build" "$name"
  made+=("$name.tar.gz")
}

deb() {
  local arch=$1 root="$dist/build/deb-$1" name="penstock_${version}_$1.deb"
  rm -rf "$root"
  mkdir -p "$root"/{DEBIAN,etc/penstock,usr/bin,usr/lib/systemd/system,usr/share/doc}
  install -m 755 "$dist/build/linux/$arch/penstock" "$root/usr/bin"
  install -m 640 worker.properties "$root/etc/penstock"
  install -m 644 penstock.service "$root/usr/lib/systemd/system"
  cp -R ../docs "$root/usr/share/doc/penstock"
  install -m 755 deb/{postinst,prerm,postrm} "$root/DEBIAN"
  echo /etc/penstock/worker.properties >"$root/DEBIAN/conffiles"
  # 1.2.0-3-gabc is three commits after 1.2.0; any other suffix comes before it.
  local ordered
  ordered=$(sed -E 's/-([0-9]+)-g/+\1.g/; s/-dirty$/+dirty/; s/-/~/g' <<<"$version")
  sed -e "s/@VERSION@/$ordered/" -e "s/@ARCH@/$arch/" -e "s/@SIZE@/$(du -sk "$root" | cut -f1)/" deb/control >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/$name" >/dev/null
  made+=("$name")
}

for platform; do
  archive "${platform%/*}" "${platform#*/}"
  if [[ $platform == linux/* ]]; then deb "${platform#*/}"; fi
done

cd "$dist"
rm -r build
checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
"${checksum[@]}" "${made[@]}" | tee SHA256SUMS
